#include "server/engine/verdict/wording.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "core/program/shape.h"
#include "server/engine/verdict/frequency.h"
#include "server/engine/verdict/known_faults.h"

namespace zooparity {
namespace {

const char* MeaningOf(const v1::Finding& finding) {
  if (finding.has_other_side())
    return "The two sides differ, and nothing shows which of them is at fault.";
  switch (finding.kind()) {
    case v1::FINDING_KIND_WRONG:
      return "The result is beyond what rounding explains.";
    case v1::FINDING_KIND_REDUCED_PRECISION:
      return "The result is wrong in the way of a narrower format.";
    case v1::FINDING_KIND_NON_FINITE:
      return "The operation made NaN or infinity from finite inputs, or left elements unwritten.";
    case v1::FINDING_KIND_FLAKY:
      return "The same work was right in another run, or the side broke its promise of "
             "determinism.";
    case v1::FINDING_KIND_OVERRUN:
      return "The operation wrote outside an output or a workspace.";
    case v1::FINDING_KIND_CORRUPTED:
      return "The tensor changed after it was written, or is not what the side was given.";
    case v1::FINDING_KIND_CRASHED:
      return "The worker died of its own fault, or its library failed.";
    case v1::FINDING_KIND_HUNG:
      return "The worker stayed in one operation for longer than the timeout.";
    default:
      return "";
  }
}

// A report that was read from a file may name a side that it lacks.
std::string SideName(const v1::Report& report, int side) {
  if (side < 0 || side >= report.sides_size()) return absl::StrCat("side ", side);
  return absl::StrCat("side ", side, " (", report.sides(side).backend(), ")");
}

std::string SidesOf(const v1::Report& report, const v1::Finding& finding) {
  if (!finding.has_other_side()) return SideName(report, finding.side());
  return absl::StrCat(SideName(report, std::min(finding.side(), finding.other_side())), " and ",
                      SideName(report, std::max(finding.side(), finding.other_side())));
}

template <typename Items, typename Format>
std::string FirstFewOf(const Items& items, const Format& format) {
  std::vector<std::string> texts(items.size());
  std::ranges::transform(items, texts.begin(), format);
  return FirstFew(std::move(texts));
}

std::string OperandName(const v1::Operand& operand) {
  const std::string shape =
      ShapeName({operand.shape().data(), static_cast<size_t>(operand.shape_size())});
  return operand.shape_size() > 1 && !operand.layout().empty()
             ? absl::StrCat(shape, " ", operand.layout())
             : shape;
}

template <typename... Pieces>
void AddFact(v1::FindingWording& wording, const char* name, const Pieces&... pieces) {
  v1::FindingWording::Fact& fact = *wording.add_facts();
  fact.set_name(name);
  fact.set_text(absl::StrCat(pieces...));
}

// One fact for each line of the user's code in a compiled kernel, with its operations.
void AddFusedOperations(const v1::Finding& finding, v1::FindingWording& wording) {
  constexpr size_t kMostLines = 8;
  std::vector<std::pair<std::string, std::vector<std::string>>> lines;
  for (const v1::FusedOperation& fused : finding.fused_operations()) {
    const std::string place =
        absl::StrCat(" in ", fused.layer(), fused.source().empty() ? "" : " at ", fused.source());
    auto line = std::ranges::find(lines, place, &decltype(lines)::value_type::first);
    if (line == lines.end()) line = lines.insert(line, {place, {}});
    line->second.push_back(fused.op());
  }
  for (size_t i = 0; i < std::min(lines.size(), kMostLines); ++i)
    AddFact(wording, "fused", absl::StrJoin(lines[i].second, ", "), lines[i].first);
  if (lines.size() > kMostLines)
    AddFact(wording, "fused", "and the operations of ", lines.size() - kMostLines, " more lines");
}

void AddFacts(const v1::Finding& finding, v1::FindingWording& wording) {
  if (finding.frequency().runs() > 1) {
    AddFact(wording, "frequency",
            finding.symptom() == v1::FINDING_KIND_UNSPECIFIED ? "" : Name(finding.symptom()) + " ",
            "in ", Describe(finding.frequency()), ", first with seed ", finding.seed());
  }
  if (!finding.source().empty()) AddFact(wording, "source", finding.source());
  if (!finding.fused_layers().empty())
    AddFact(wording, "fused", "one kernel for ", absl::StrJoin(finding.fused_layers(), ", "));
  AddFusedOperations(finding, wording);
  if (finding.has_operation() && !finding.inputs().empty()) {
    AddFact(wording, "operands", FirstFewOf(finding.inputs(), OperandName), " -> ",
            FirstFewOf(finding.outputs(), OperandName));
  }
  if (!finding.consequences().empty()) {
    AddFact(wording, "as a consequence",
            FirstFewOf(finding.consequences(), [](const v1::Finding& each) {
              return absl::StrCat(each.layer(), " ", each.tensor(), " is ", Name(each.kind()));
            }));
  }
  if (const int later = finding.dependent_results(); later > 0) {
    AddFact(wording, "reach", later,
            later == 1 ? " later result of the step is" : " later results of the step are",
            " computed from it");
  }
}

// A finding that comes back in later steps is worded once. One that is not tolerated is never
// folded into one that is.
void WordFindings(v1::Report& report) {
  const auto identity = [](const v1::Finding& finding) {
    return std::tuple(finding.side(), finding.has_other_side() ? finding.other_side() : -1,
                      finding.layer(), finding.phase(), finding.tensor(), finding.kind(),
                      IsTolerated(finding));
  };
  struct Fold {
    v1::Finding* first;
    std::set<int> other_steps;
  };
  std::map<decltype(identity(v1::Finding())), Fold> folds;
  for (v1::Finding& finding : *report.mutable_findings()) {
    finding.clear_wording();
    Fold& fold = folds.try_emplace(identity(finding), Fold{&finding}).first->second;
    if (finding.step() != fold.first->step()) fold.other_steps.insert(finding.step());
  }
  for (const auto& [key, fold] : folds) {
    v1::FindingWording& wording = *fold.first->mutable_wording() = WordingOf(report, *fold.first);
    if (fold.other_steps.empty()) continue;
    AddFact(wording, "recurrence", "also in step ",
            FirstFewOf(fold.other_steps, [](int step) { return absl::StrCat(step); }));
  }
}

// The verdict leads, unless it is a pass that the gate refuses or a failure that it lets through.
v1::Headline HeadlineOf(const v1::Report& report) {
  const std::string gate_word =
      report.gate() == v1::GATE_OVER_BUDGET ? "over budget" : "no verdict";
  const std::string& gate_reason = report.gate_reason();
  v1::Headline headline;
  const auto lead_with = [&](const std::string& word, const std::string& reason) {
    headline.set_word(word);
    headline.set_reason(reason);
  };
  if (report.gate() == v1::GATE_PASSED) {
    lead_with("pass", report.reason());
  } else if (report.gate() == v1::GATE_FAILED) {
    lead_with("fail", gate_reason);
  } else if (report.gate() == v1::GATE_TOLERATED) {
    lead_with("tolerated", report.reason());
    headline.add_caveats(absl::StrCat("It passes the gate: ", gate_reason, "."));
  } else if (report.verdict() == v1::VERDICT_FAIL) {
    lead_with("fail", report.reason());
    headline.add_caveats(absl::StrCat("At the gate it is \"", gate_word, "\": ", gate_reason, "."));
  } else {
    lead_with(gate_word, gate_reason);
  }
  if (!absl::StrContains(headline.reason() + gate_reason, report.gap()))
    headline.add_caveats(absl::StrCat("Not checked: ", report.gap(), "."));
  return headline;
}

}  // namespace

void AddWording(v1::Report& report) {
  WordFindings(report);
  *report.mutable_headline() = HeadlineOf(report);
}

v1::FindingWording WordingOf(const v1::Report& report, const v1::Finding& finding) {
  v1::FindingWording wording;
  wording.set_kind(finding.has_other_side() ? "different" : Name(finding.kind()));
  wording.set_occasion(absl::StrCat(SidesOf(report, finding), ", step ", finding.step()));
  wording.set_place(PlaceOf(finding));
  wording.set_title(
      absl::StrCat(wording.kind(), ": ", wording.occasion(), ", ", PlaceAndKernelOf(finding)));
  wording.set_meaning(MeaningOf(finding));
  // `detail` is the released form of the evidence, and the only one that stored reports have.
  for (const absl::string_view clause : absl::StrSplit(finding.detail(), "; ", absl::SkipEmpty()))
    wording.add_evidence(std::string(clause));
  AddFacts(finding, wording);
  return wording;
}

std::string DescribePlace(const v1::Finding& finding, const std::string& side) {
  const std::string place =
      finding.layer().empty() ? ""
                              : absl::StrCat(" at ", finding.layer(), ", ", Name(finding.phase()));
  if (finding.has_other_side()) return "the sides differ" + place;
  return absl::StrCat(Name(finding.kind()), place, place.empty() ? "" : ",", " on ", side);
}

std::string FirstFew(std::vector<std::string> items) {
  constexpr size_t kMostListed = 4;
  if (items.size() <= kMostListed) return absl::StrJoin(items, ", ");
  const size_t more = items.size() - kMostListed;
  items.resize(kMostListed);
  return absl::StrCat(absl::StrJoin(items, ", "), " and ", more, " more");
}

}  // namespace zooparity
