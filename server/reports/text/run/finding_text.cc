#include "server/reports/text/run/finding_text.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "server/engine/request/request.h"
#include "server/engine/verdict/frequency.h"
#include "server/engine/verdict/verdict.h"
#include "server/engine/verdict/wording.h"
#include "server/reports/common/table.h"

namespace zooparity {
namespace {

constexpr int kMostFindings = 3;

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

// The side has findings, and is to blame for none of them.
bool OnlyDiffers(const v1::Report& report, int side) {
  auto own = report.findings() | std::views::filter([side](const v1::Finding& finding) {
               return Involves(finding, side);
             });
  return !own.empty() && std::ranges::all_of(own, &v1::Finding::has_other_side);
}

}  // namespace

std::vector<std::string> DetailLines(const v1::FindingWording& wording) {
  std::vector<std::string> lines(wording.evidence().begin(), wording.evidence().end());
  for (const v1::FindingWording::Fact& fact : wording.facts())
    lines.push_back(absl::StrCat(fact.name(), ": ", fact.text()));
  return lines;
}

std::string DescribeFindings(const v1::Report& report) {
  std::string text;
  int count = 0;
  for (const v1::Finding& finding : report.findings()) {
    if (!finding.has_wording() || ++count > kMostFindings) continue;
    std::vector<std::string> lines = DetailLines(finding.wording());
    // A replay shows the command with each side.
    if (!IsOneOperation(report.comparison()) && !finding.library_command().empty())
      lines.push_back(finding.library_command());
    absl::StrAppend(&text, "\n", Printable(finding.wording().title()), "\n");
    for (const std::string& line : lines) absl::StrAppend(&text, "  ", Printable(line), "\n");
  }
  if (count > kMostFindings)
    absl::StrAppend(&text, "and ", count - kMostFindings, " more, which --json lists\n");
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
                                     PlaceAndKernelOf(variation), " on")});
  }
  int made = 0;
  for (const v1::Side& side : report.sides())
    made = std::max(made, side.repeatability().frequency().runs());
  if (made < asked && report.verdict() == v1::VERDICT_FAIL)
    rows.push_back({"", absl::StrCat("the series ended after ", made, " of ", asked, " runs")});
  std::vector<std::string> failed;
  for (const v1::SeedResult& seed : report.seeds()) {
    if (seed.verdict() == v1::VERDICT_FAIL) failed.push_back(absl::StrCat(seed.seed()));
  }
  return absl::StrCat("\n", Tabulate(rows),
                      failed.empty() ? "" : "Seeds that failed: " + FirstFew(failed) + "\n");
}

}  // namespace zooparity
