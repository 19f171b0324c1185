#include "server/reports/text/run/finding_text.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "server/reports/common/table.h"
#include "core/base/names.h"
#include "core/program/shape.h"
#include "server/engine/request/request.h"
#include "server/engine/verdict/frequency.h"
#include "server/engine/verdict/verdict.h"

namespace zooparity::cli {
namespace {

constexpr size_t kMostFindings = 3;
constexpr int kMostListed = 4;

template <typename Message>
std::string Whereabouts(const Message& message) {
  if (message.layer().empty()) return "outside any operation";
  std::string text = absl::StrCat(message.layer(), ", ", Name(message.phase()));
  if (!message.tensor().empty()) absl::StrAppend(&text, " ", message.tensor());
  if (!message.implementation().empty())
    absl::StrAppend(&text, " (", message.op(), ", ", message.implementation(), ")");
  return text;
}

template <typename Items, typename Format>
std::string FirstFew(const Items& items, const Format& format) {
  std::vector<std::string> shown;
  for (const auto& item : items) {
    if (std::ssize(shown) < kMostListed) shown.push_back(format(item));
  }
  const int64_t more = std::ssize(items) - kMostListed;
  return absl::StrCat(absl::StrJoin(shown, ", "),
                      more > 0 ? absl::StrCat(" and ", more, " more") : "");
}

std::string OperandName(const v1::Operand& operand) {
  const std::string shape =
      ShapeName({operand.shape().data(), static_cast<size_t>(operand.shape_size())});
  return operand.shape_size() > 1 && !operand.layout().empty()
             ? absl::StrCat(shape, " ", operand.layout())
             : shape;
}

// A finding, and the other steps in which it occurred.
struct Recurring {
  const v1::Finding* first;
  std::set<int> other_steps;
};

std::vector<Recurring> FoldSteps(const v1::Report& report) {
  std::vector<Recurring> folded;
  std::map<std::tuple<int, std::string, v1::Phase, std::string>, size_t> places;
  for (const v1::Finding& finding : report.findings()) {
    const auto [place, fresh] = places.emplace(
        std::tuple(finding.side(), finding.layer(), finding.phase(), finding.tensor()),
        folded.size());
    if (fresh) {
      folded.push_back({&finding});
    } else {
      folded[place->second].other_steps.insert(finding.step());
    }
  }
  return folded;
}

std::string DescribeFinding(const Recurring& recurring, bool with_command) {
  const v1::Finding& finding = *recurring.first;
  const std::string who =
      finding.has_other_side()
          ? absl::StrCat("different: sides ", std::min(finding.side(), finding.other_side()),
                         " and ", std::max(finding.side(), finding.other_side()))
          : absl::StrCat(Name(finding.kind()), ": side ", finding.side());
  std::string text =
      Printable(absl::StrCat(who, ", step ", finding.step(), ", ", Whereabouts(finding))) + "\n";
  const auto add = [&](const auto&... pieces) {
    absl::StrAppend(&text, "  ", Printable(absl::StrCat(pieces...)), "\n");
  };
  if (finding.frequency().runs() > 1) {
    add(finding.symptom() == v1::FINDING_KIND_UNSPECIFIED ? "" : Name(finding.symptom()) + " ",
        "in ", Describe(finding.frequency()), ", first with seed ", finding.seed());
  }
  absl::StrAppend(&text, "  ", absl::StrReplaceAll(Printable(finding.detail()), {{"; ", ";\n  "}}),
                  "\n");
  if (!finding.fused_layers().empty())
    add("one kernel for ", absl::StrJoin(finding.fused_layers(), ", "));
  if (finding.has_operation())
    add("operands: ", FirstFew(finding.inputs(), OperandName), " -> ",
        FirstFew(finding.outputs(), OperandName));
  if (!finding.consequences().empty()) {
    add("as a consequence: ", FirstFew(finding.consequences(), [](const v1::Finding& consequence) {
          return absl::StrCat(consequence.layer(), " ", consequence.tensor(), " is ",
                              Name(consequence.kind()));
        }));
  }
  if (finding.dependent_results() > 0)
    add(finding.dependent_results(), " later results of the step are computed from it");
  if (!recurring.other_steps.empty())
    add("also in step ",
        FirstFew(recurring.other_steps, [](int step) { return absl::StrCat(step); }));
  if (with_command && !finding.library_command().empty()) add(finding.library_command());
  return text;
}

std::string DescribeStability(const v1::Repeatability& repeatability) {
  const v1::Frequency& frequency = repeatability.frequency();
  std::string clean =
      absl::StrCat("right in all ", frequency.runs(), " runs, which rules out a fault rate above ",
                   Percent(frequency.high()));
  switch (repeatability.stability()) {
    case v1::STABILITY_BITWISE_STABLE:
      return "bitwise stable; " + clean;
    case v1::STABILITY_NONDETERMINISTIC:
      return "harmlessly nondeterministic; " + clean;
    case v1::STABILITY_FLAKY:
      return "flaky: it failed in " + Describe(frequency);
    case v1::STABILITY_ALWAYS_WRONG:
      return absl::StrCat("always wrong: it failed in all ", frequency.runs(), " runs");
    case v1::STABILITY_WRONG_FOR_SOME_SEEDS:
      return "wrong for some seeds: it failed in " + Describe(frequency);
    default:
      if (frequency.runs() > 1) return clean;
      if (frequency.runs() == 0) return "it completed no run";
      return frequency.failures() > 0 ? "it failed in its only run" : "right in its only run";
  }
}

// It has findings, and is to blame for none.
bool OnlyDiffers(const v1::Report& report, int side) {
  auto own = report.findings() | std::views::filter([side](const v1::Finding& finding) {
               return Involves(finding, side);
             });
  return !own.empty() && std::ranges::all_of(own, &v1::Finding::has_other_side);
}

}  // namespace

std::string DescribeFindings(const v1::Report& report) {
  const std::vector<Recurring> folded = FoldSteps(report);
  std::string text;
  for (size_t i = 0; i < std::min(folded.size(), kMostFindings); ++i) {
    // A replay has the command with each side.
    absl::StrAppend(&text, "\n", DescribeFinding(folded[i], !IsOneOperation(report.comparison())));
  }
  if (folded.size() > kMostFindings)
    absl::StrAppend(&text, "and ", folded.size() - kMostFindings, " more, which --json lists\n");
  return text;
}

std::string DescribeRepeats(const v1::Report& report) {
  const int asked = report.comparison().repeat() * report.comparison().seeds();
  if (asked <= 1 || (report.audits().empty() && report.findings().empty())) return "";
  std::vector<Row> rows;
  for (int side = 0; side < report.sides_size(); ++side) {
    const v1::Repeatability& repeatability = report.sides(side).repeatability();
    rows.push_back({absl::StrCat("side ", side), OnlyDiffers(report, side)
                                                     ? "it differs from another side"
                                                     : DescribeStability(repeatability)});
    if (!repeatability.has_first_variation()) continue;
    const auto& variation = repeatability.first_variation();
    rows.push_back({"", absl::StrCat("its bits vary from step ", variation.step(), ", ",
                                     Whereabouts(variation), " on")});
  }
  int made = 0;
  for (const v1::Side& side : report.sides())
    made = std::max(made, side.repeatability().frequency().runs());
  if (made < asked && report.verdict() == v1::VERDICT_FAIL)
    rows.push_back({"", absl::StrCat("the series ended after ", made, " of ", asked, " runs")});
  std::vector<uint64_t> failed;
  for (const v1::SeedResult& seed : report.seeds()) {
    if (seed.verdict() == v1::VERDICT_FAIL) failed.push_back(seed.seed());
  }
  return absl::StrCat(
      "\n", Tabulate(rows),
      failed.empty() ? "" : "Seeds that failed: " + FirstFew(failed, [](uint64_t seed) {
                              return absl::StrCat(seed);
                            }) + "\n");
}

}  // namespace zooparity::cli
