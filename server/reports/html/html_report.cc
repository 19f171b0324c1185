#include "server/reports/html/html_report.h"

#include <google/protobuf/wrappers.pb.h>

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/json.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/reports/common/repeat_command.h"

namespace zooparity {
namespace {

constexpr absl::string_view kPage =
#include "report_page.inc"
    ;
constexpr absl::string_view kDataMarker = "/*DATA*/";
constexpr size_t kMostSteps = 8;

// The first and the last, those with findings, and then the earliest.
std::set<int> StepsToShow(const v1::Report& report) {
  const int last = report.audits().empty() ? 0 : report.audits().rbegin()->step();
  std::set<int> steps = {0, last};
  for (const v1::Finding& finding : report.findings()) {
    if (steps.size() < kMostSteps) steps.insert(finding.step());
  }
  for (int step = 1; step < last && steps.size() < kMostSteps; ++step) steps.insert(step);
  return steps;
}

template <typename Entries>
void KeepSteps(const std::set<int>& steps, Entries& entries) {
  const auto is_hidden = [&](const auto& entry) { return !steps.contains(entry.step()); };
  entries.erase(std::remove_if(entries.begin(), entries.end(), is_hidden), entries.end());
}

}  // namespace

absl::StatusOr<std::string> HtmlReport(v1::Report report, const HtmlOptions& options) {
  const std::set<int> steps = StepsToShow(report);
  KeepSteps(steps, *report.mutable_audits());
  KeepSteps(steps, *report.mutable_divergences());
  report.clear_outputs();
  report.clear_predictions();
  if (options.reproducers_dropped) {
    for (v1::Finding& finding : *report.mutable_findings()) finding.clear_reproducer();
  }
  google::protobuf::StringValue command;
  if (!IsOneOperation(report.comparison()))
    command.set_value(RepeatCommand(report.comparison(), options.server));

  ASSIGN_OR_RETURN(const std::string report_json, ToJson(report, /*indented=*/false));
  ASSIGN_OR_RETURN(const std::string command_json, ToJson(command, /*indented=*/false));
  const bool is_served = !options.served_top.empty();
  const std::string data =
      absl::StrCat(R"({"report":)", report_json, R"(,"command":)", command_json, R"(,"served":)",
                   is_served ? "true" : "false", R"(,"reproducersDropped":)",
                   options.reproducers_dropped ? "true" : "false", "}");
  const size_t marker = kPage.find(kDataMarker);
  const std::string start =
      absl::StrReplaceAll(kPage.substr(0, marker), {{"/*SELF*/", is_served ? "'self'" : ""},
                                                    {"<!--HEAD-->", options.served_head},
                                                    {"<!--TOP-->", options.served_top}});
  // Nothing but a "<" can end a script element.
  return absl::StrCat(start, absl::StrReplaceAll(data, {{"<", "\\u003c"}}),
                      kPage.substr(marker + kDataMarker.size()));
}

}  // namespace zooparity
