#include "server/reports/text/run/summary.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "server/engine/request/request.h"
#include "server/reports/common/repeat_command.h"
#include "server/reports/common/table.h"
#include "server/reports/text/run/coverage_text.h"
#include "server/reports/text/run/explanation_text.h"
#include "server/reports/text/run/finding_text.h"
#include "server/reports/text/run/library_text.h"
#include "server/reports/text/run/observation_text.h"
#include "server/reports/text/run/profile_text.h"

namespace zooparity {
namespace {

constexpr size_t kMostLayers = 5;

bool IsReplay(const v1::Report& report) { return IsOneOperation(report.comparison()); }

// The values of the first step and of step `last`.
template <typename Values, typename Format>
std::string FirstToLast(const Values& values, int last, const Format& format) {
  if (last < 0 || last >= values.size()) return "-";
  return last == 0 ? format(values[0]) : format(values[0]) + " to " + format(values[last]);
}

std::string Headline(const v1::Report& report) {
  const v1::Comparison& request = report.comparison();
  const int steps = std::ranges::min(report.sides(), {}, &v1::Side::steps).steps();
  const std::string data =
      request.data().empty() ? (request.has_image_size() ? "generated images" : "generated inputs")
                             : std::filesystem::path(request.data()).filename().string();
  const std::string work =
      IsReplay(report) ? Describe(request.cut())
      : request.mode() == v1::MODE_UNSPECIFIED
          ? absl::StrCat(request.model(), ", seed ", report.seed(), ", as recorded")
          : absl::StrFormat(
                "%s, seed %d, %s%d %s step%s, batch %d%s, %s", request.model(), report.seed(),
                steps < request.steps() ? absl::StrCat(steps, " of ") : "", request.steps(),
                Name(request.mode()), request.steps() == 1 ? "" : "s", request.batch(),
                request.has_image_size() ? absl::StrCat(" at ", request.image_size()) : "", data);
  const v1::Headline& headline = report.headline();
  std::string text = absl::StrFormat("%s: %s\n%s, %.1f s\n", absl::AsciiStrToUpper(headline.word()),
                                     Printable(headline.reason()), Printable(work),
                                     report.timings().total_seconds());
  for (const std::string& caveat : headline.caveats())
    absl::StrAppend(&text, Printable(caveat), "\n");
  return text;
}

std::string Sides(const v1::Report& report) {
  const int last =
      std::ranges::max_element(report.sides(), {}, &v1::Side::losses_size)->losses_size() - 1;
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
                       std::ranges::count(report.audits(), index, &v1::Audit::side) == 0
                           ? "-"
                           : absl::StrFormat("%.3g", side.repeatability().worst_ratio())});
    if (side.has_mxnet_error()) {
      absl::StrAppendFormat(
          &mxnet, "MXNet's test_training, side 0 against %d: Error %.6g (it fails above 1)\n",
          index, side.mxnet_error());
    }
  }
  // One operation has neither a loss nor logits.
  for (Row& row : figures) {
    if (IsReplay(report)) row.erase(row.begin() + 1, row.end() - 1);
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
  const std::string hint = report.has_explanation() ? "" : "; --explain shows how";
  return absl::StrCat(
      "\nFurthest apart in step ", step,
      report.comparison().repeat() * report.comparison().seeds() > 1 ? " of the first run" : "",
      report.verdict() == v1::VERDICT_PASS && !IsReplay(report) &&
              TracePaths(report.comparison()).empty()
          ? " (rounding, which the network magnifies" + hint + "):\n"
          : ":\n",
      Tabulate(rows));
}

std::string FusedKernels(const v1::Report& report) {
  std::map<Row, std::set<std::string>> layers;
  for (const v1::Audit& audit : report.audits()) {
    if (audit.fused_layers().empty() || audit.phase() == v1::PHASE_BACKWARD_WEIGHTS) continue;
    layers[{absl::StrCat("side ", audit.side()), audit.op(), Name(audit.phase()),
            audit.implementation()}]
        .insert(audit.fused_layers(0));
  }
  std::vector<Row> rows;
  rows.reserve(layers.size());
  for (const auto& [kernel, places] : layers)
    rows.emplace_back(kernel).push_back(absl::StrCat("x ", places.size()));
  return rows.empty() ? "" : "\nFused kernels:\n" + Tabulate(rows);
}

std::string RemarkOn(const v1::HostResult& result) {
  std::vector<std::string> remarks;
  if (!result.first_other_bits().empty())
    remarks.push_back("differs from " + result.first_other_bits() + " on");
  if (result.runs() > 1)
    remarks.push_back(
        absl::StrCat("failed in ", result.failures(), " of ", result.runs(), " runs"));
  return (result.suspect() ? "SUSPECT " : "") + absl::StrJoin(remarks, "; ");
}

std::string Hosts(const v1::Report& report) {
  if (report.hosts().empty()) return "";
  if (!report.comparison().each_host()) {
    std::set<std::string> names;
    for (const v1::HostResult& result : report.hosts()) names.insert(Printable(result.host()));
    return absl::StrCat("\nIt ran on ", absl::StrJoin(names, ", "), ".\n");
  }
  std::vector<Row> rows = {{"host", "kind", "like hosts", "verdict", "bits", ""}};
  for (const v1::HostResult& result : report.hosts()) {
    const bool is_judged = result.group() > 0;
    rows.push_back(
        {result.has_gpu() ? absl::StrCat(result.host(), " GPU ", result.gpu()) : result.host(),
         result.kind(), is_judged ? absl::StrCat("group ", result.group()) : "-",
         Name(result.verdict()), is_judged ? absl::StrFormat("%016x", result.fingerprint()) : "-",
         is_judged ? RemarkOn(result) : result.reason()});
  }
  return "\n" + Tabulate(rows);
}

std::string Notes(const v1::Report& report) {
  std::string text = report.notes().empty() ? "" : "\n";
  for (const std::string& note : report.notes())
    absl::StrAppend(&text, "Note: ", Printable(note), "\n");
  return text;
}

std::string LibraryCommands(const v1::Report& report) {
  std::string text;
  for (int index = 0; index < report.sides_size(); ++index) {
    const std::string& command = report.sides(index).library_command();
    if (!command.empty())
      absl::StrAppend(&text, "\nIn the library's own test driver, for side ", index, ":\n",
                      Printable(command), "\n");
  }
  return text;
}

}  // namespace

std::string VerdictWord(v1::Verdict verdict) {
  return verdict == v1::VERDICT_INCONCLUSIVE ? "NO VERDICT" : absl::AsciiStrToUpper(Name(verdict));
}

const v1::Side* MissingSide(const v1::Report& report) {
  const auto missing = std::ranges::find_if(
      report.sides(), [](const v1::Side& side) { return side.environment().empty(); });
  return missing == report.sides().end() || report.verdict() != v1::VERDICT_INCONCLUSIVE
             ? nullptr
             : &*missing;
}

std::string Advice(const v1::Report& report) {
  const v1::Side* const missing = MissingSide(report);
  if (missing == nullptr) return "";
  return absl::StrCat(
      "\n`zooparity backends` shows what can run.\n",
      missing->backend().starts_with("cudnn")
          ? "Two CPU sides need no GPU: --backend onednn --backend onednn:layout=nchw\n"
          : "");
}

std::string RunsOn(const v1::Side& side) {
  std::vector<std::string> facts;
  const char* const format = side.environment().contains("dtype") ? "dtype" : "math";
  for (const char* key : {"library", "isa", format, "device"}) {
    if (side.environment().contains(key)) facts.push_back(side.environment().at(key));
  }
  return facts.empty() ? "did not start" : absl::StrJoin(facts, ", ");
}

std::string Describe(const v1::Sizes& sizes) {
  std::vector<std::string> parts;
  for (const auto& [name, length] : {std::pair("batch", sizes.batch()),
                                     {"channels", sizes.channels()},
                                     {"output channels", sizes.output_channels()},
                                     {"depth", sizes.depth()},
                                     {"height", sizes.height()},
                                     {"width", sizes.width()}}) {
    if (length > 0) parts.push_back(absl::StrCat(name, " ", length));
  }
  return absl::StrJoin(parts, ", ");
}

std::string Summarize(const v1::Report& report, const std::string& server) {
  std::string results = absl::StrCat(
      Headline(report), DescribeFindings(report), DescribeObservations(report), Hosts(report),
      Sides(report), DescribeLibraries(report), FusedKernels(report), DescribeCoverage(report),
      DescribeRepeats(report), FurthestApart(report), DescribeExplanation(report),
      DescribeProfile(report), Notes(report), Advice(report));
  if (IsReplay(report)) return results + LibraryCommands(report);
  // A framework's recorder made the traces, and has usually deleted them by now.
  const bool is_of_framework = std::ranges::any_of(report.sides(), [](const v1::Side& side) {
    return side.environment().contains("framework");
  });
  if (is_of_framework && server.empty()) return results;
  return absl::StrCat(
      results, server.empty() ? "\nTo repeat it:\n" : "\nTo repeat run " + report.run_id() + ":\n",
      RepeatCommand(report.comparison(), server), "\n");
}

}  // namespace zooparity
