#include "server/workflows/gate/result_files.h"

#include <algorithm>

#include "core/base/json.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/base/text_file.h"
#include "server/engine/compare.h"
#include "server/engine/verdict/gate.h"
#include "server/engine/verdict/wording.h"
#include "server/workflows/gate/case_result.h"

namespace zooparity {
namespace {

template <typename Message>
absl::StatusOr<Message> Parse(const std::string& path, const std::string& json,
                              int latest_version) {
  Message message;
  RETURN_IF_ERROR(At(path + ": is not a report in JSON", FromJson(json, message)));
  if (message.format_version() > latest_version)
    return Refusal(path, ": a later release of zooparity wrote it");
  return message;
}

absl::StatusOr<v1::Report> ParseReport(const std::string& path, const std::string& json) {
  ASSIGN_OR_RETURN(v1::Report report, Parse<v1::Report>(path, json, kReportFormatVersion));
  const auto has_side = [&](const auto& entry) {
    return entry.side() >= 0 && entry.side() < report.sides_size();
  };
  if (report.sides().empty() || !std::ranges::all_of(report.findings(), has_side) ||
      !std::ranges::all_of(report.audits(), has_side) ||
      !std::ranges::all_of(report.divergences(), has_side))
    return Refusal(path, ": is not the report of a run, as --json writes it");
  CompleteStoredReport(report);
  return report;
}

}  // namespace

absl::StatusOr<v1::Report> ReadReport(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string json, ReadText(path));
  return ParseReport(path, json);
}

absl::StatusOr<v1::SuiteReport> ReadSuiteReport(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string json, ReadText(path));
  ASSIGN_OR_RETURN(v1::SuiteReport suite, Parse<v1::SuiteReport>(path, json, kSuiteFormatVersion));
  if (suite.cases().empty()) {
    ASSIGN_OR_RETURN(const v1::Report report, ParseReport(path, json));
    *suite.add_cases() = Gate().Judge({}, report);
  }
  RETURN_IF_ERROR(At(path, CompleteSuiteReport(suite)));
  return suite;
}

absl::Status CompleteSuiteReport(v1::SuiteReport& suite) {
  if (suite.format_version() > kSuiteFormatVersion)
    return Refusal("a later release of zooparity wrote it");
  for (v1::CaseResult& result : *suite.mutable_cases()) {
    const int sides = result.report().sides_size();
    if (result.sides_size() != sides) return Refusal("the case ", result.name(), " lacks a side");
    for (v1::SortedFinding& sorted : *result.mutable_findings()) {
      v1::Finding& finding = *sorted.mutable_finding();
      // One that is fixed comes from a still earlier run, which may have had other sides.
      if (sorted.novelty() == v1::NOVELTY_FIXED) continue;
      if (finding.side() < 0 || finding.side() >= sides)
        return Refusal("the case ", result.name(), " lacks a side");
      if (!finding.has_wording()) *finding.mutable_wording() = WordingOf(result.report(), finding);
    }
  }
  return absl::OkStatus();
}

}  // namespace zooparity
