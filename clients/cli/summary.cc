#include "clients/cli/summary.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "clients/cli/table.h"
#include "proto/names.h"
#include "server/comparison/request.h"

namespace zooparity::cli {
namespace {

constexpr int kMostFindings = 3;
constexpr size_t kMostLayers = 5;

std::string Scientific(double value) { return value == 0 ? "0" : absl::StrFormat("%.1e", value); }

// The values of the first step and of step `last`.
template <typename Values, typename Format>
std::string FirstToLast(const Values& values, int last, const Format& format) {
  if (last < 0 || last >= values.size()) return "-";
  return last == 0 ? format(values[0]) : format(values[0]) + " to " + format(values[last]);
}

std::string Headline(const v1::Report& report) {
  const v1::Comparison& request = report.comparison();
  const std::string verdict = report.verdict() == v1::VERDICT_INCONCLUSIVE
                                  ? "NO VERDICT"
                                  : absl::AsciiStrToUpper(Name(report.verdict()));
  const std::string data = request.data().empty()
                               ? "generated images"
                               : std::filesystem::path(request.data()).filename().string();
  return absl::StrFormat("%s: %s\n%s, seed %d, %d %s step%s, batch %d at %d, %s, %.1f s\n", verdict,
                         Printable(report.reason()), Printable(request.model()), report.seed(),
                         request.steps(), Name(request.mode()), request.steps() == 1 ? "" : "s",
                         request.batch(), request.image_size(), Printable(data),
                         report.timings().total_seconds());
}

std::string Findings(const v1::Report& report) {
  if (report.findings().empty()) return "";
  std::string text = "\n";
  for (int i = 0; i < std::min(report.findings_size(), kMostFindings); ++i) {
    const v1::Finding& finding = report.findings(i);
    absl::StrAppend(&text, Name(finding.kind()), ": side ", finding.side(), ", step ",
                    finding.step());
    if (!finding.layer().empty()) {
      absl::StrAppend(&text, ", ", Printable(finding.layer()), ", ", Name(finding.phase()));
    }
    if (!finding.tensor().empty()) absl::StrAppend(&text, " ", Printable(finding.tensor()));
    if (!finding.implementation().empty()) {
      absl::StrAppend(&text, " (", finding.op(), ", ", Printable(finding.implementation()), ")");
    }
    absl::StrAppend(&text, "\n  ",
                    absl::StrReplaceAll(Printable(finding.detail()), {{"; ", ";\n  "}}), "\n");
  }
  if (const int more = report.findings_size() - kMostFindings; more > 0) {
    absl::StrAppend(&text, "and ", more, " more, which --json lists\n");
  }
  return text;
}

std::string RunsOn(const v1::Side& side) {
  std::vector<std::string> facts;
  for (const char* key : {"library", "isa", "math", "device"}) {
    if (side.environment().contains(key)) facts.push_back(side.environment().at(key));
  }
  return facts.empty() ? "did not start" : absl::StrJoin(facts, ", ");
}

std::string WorstRatio(const v1::Report& report, int side) {
  double worst = NAN;
  for (const v1::Audit& audit : report.audits()) {
    if (audit.side() == side) worst = std::fmax(worst, audit.ratio());
  }
  return std::isnan(worst) ? "-" : absl::StrFormat("%.3g", worst);
}

std::string Sides(const v1::Report& report) {
  const int last =
      std::ranges::min_element(report.sides(), {}, &v1::Side::losses_size)->losses_size() - 1;
  const std::string loss = last > 0 ? absl::StrCat("loss, step 0 to ", last) : "loss";
  std::vector<Row> names, figures = {{"side", loss, "logits from side 0", "worst error / bound"}};
  std::string mxnet;
  for (int index = 0; index < report.sides_size(); ++index) {
    const v1::Side& side = report.sides(index);
    names.push_back({absl::StrCat("side ", index), side.backend(), RunsOn(side)});
    figures.push_back({absl::StrCat(index),
                       FirstToLast(side.losses(), last,
                                   [](double value) { return absl::StrFormat("%.7g", value); }),
                       FirstToLast(side.logits_relative_l2(), last, Scientific),
                       WorstRatio(report, index)});
    if (side.has_mxnet_error()) {
      absl::StrAppendFormat(
          &mxnet, "MXNet's test_training, side 0 against %d: Error %.6g (it fails above 1)\n",
          index, side.mxnet_error());
    }
  }
  return absl::StrCat("\n", Tabulate(names),
                      report.audits().empty() ? "" : "\n" + Tabulate(figures), mxnet);
}

std::string FurthestApart(const v1::Report& report) {
  if (report.divergences().empty()) return "";
  const int step = report.divergences().rbegin()->step();
  std::vector<const v1::Divergence*> apart;
  for (const v1::Divergence& divergence : report.divergences()) {
    if (divergence.step() == step && !divergence.noise() && divergence.relative_l2() != 0)
      apart.push_back(&divergence);
  }
  if (apart.empty())
    return absl::StrCat("\nIn step ", step, " the sides agree in every element.\n");
  std::ranges::stable_sort(apart, std::greater(), [](const v1::Divergence* divergence) {
    return std::isnan(divergence->relative_l2()) ? INFINITY : divergence->relative_l2();
  });

  std::vector<Row> rows = {{"side", "layer", "phase", "tensor", "relative L2", "max abs"}};
  std::set<std::string> layers;
  for (const v1::Divergence* divergence : apart) {
    if (layers.size() == kMostLayers || !layers.insert(divergence->layer()).second) continue;
    rows.push_back({absl::StrCat(divergence->side()), divergence->layer(),
                    Name(divergence->phase()), divergence->tensor(),
                    Scientific(divergence->relative_l2()), Scientific(divergence->max_abs())});
  }
  return absl::StrCat(
      "\nFurthest apart in step ", step,
      report.verdict() == v1::VERDICT_PASS ? " (rounding, which the network magnifies):\n" : ":\n",
      Tabulate(rows));
}

std::string Advice(const v1::Report& report) {
  const auto missing = std::ranges::find_if(
      report.sides(), [](const v1::Side& side) { return side.environment().empty(); });
  if (missing == report.sides().end() || report.verdict() != v1::VERDICT_INCONCLUSIVE) return "";
  return absl::StrCat(
      "\n`zooparity backends` shows what can run.\n",
      missing->backend().starts_with("cudnn")
          ? "Two CPU sides need no GPU: --backend onednn --backend onednn:layout=nchw\n"
          : "");
}

std::string ShellWord(const std::string& word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) ||
           std::string_view("_-+=:,./@%").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  if (Printable(word) == word)
    return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
  return absl::StrCat("$'", Printable(absl::StrReplaceAll(word, {{"\\", "\\\\"}, {"'", "\\'"}})),
                      "'");
}

// The shortest text that reads back as the same number.
template <typename Number>
std::string Exact(Number number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), number).ptr};
}

}  // namespace

std::string RepeatCommand(const v1::Comparison& request, const std::string& server) {
  const v1::Comparison defaults = WithDefaults({});
  std::string command = "zooparity compare";
  const auto add = [&](const char* flag, const std::string& value, const std::string& usual = "") {
    if (value != usual) absl::StrAppend(&command, " ", flag, " ", ShellWord(value));
  };
  add("--preset", request.preset());
  add("--model", request.model());
  add("--data", request.data());
  for (const std::string& backend : request.backends()) add("--backend", backend);
  add("--seed", Exact(request.seed()));
  add("--batch", Exact(request.batch()), Exact(defaults.batch()));
  add("--image-size", Exact(request.image_size()), Exact(defaults.image_size()));
  add("--classes", Exact(request.classes()), Exact(defaults.classes()));
  add("--steps", Exact(request.steps()), Exact(defaults.steps()));
  add("--mode", Name(request.mode()), Name(defaults.mode()));
  add("--lr", Exact(request.lr()), Exact(defaults.lr()));
  add("--momentum", Exact(request.momentum()), Exact(defaults.momentum()));
  add("--weight-decay", Exact(request.weight_decay()), Exact(defaults.weight_decay()));
  add("--timeout", Exact(request.timeout()), Exact(defaults.timeout()));
  for (const std::string& fault : request.inject()) add("--inject", fault);
  add("--server", server);
  return command;
}

std::string Summarize(const v1::Report& report, const std::string& server) {
  return absl::StrCat(
      Headline(report), Findings(report), Sides(report), FurthestApart(report), Advice(report),
      server.empty() ? "\nTo repeat it:\n" : "\nTo repeat run " + report.run_id() + ":\n",
      RepeatCommand(report.comparison(), server), "\n");
}

}  // namespace zooparity::cli
