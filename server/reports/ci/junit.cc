#include "server/reports/ci/junit.h"

#include <google/protobuf/util/time_util.h>

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "core/base/names.h"
#include "server/reports/common/cases.h"
#include "server/reports/text/suite_text.h"

namespace zooparity {
namespace {

// For printable text. XML has no way to write U+FFFE and U+FFFF.
std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text, {{"&", "&amp;"},
                                    {"<", "&lt;"},
                                    {">", "&gt;"},
                                    {"\"", "&quot;"},
                                    {"\xEF\xBF\xBE", "\\ufffe"},
                                    {"\xEF\xBF\xBF", "\\uffff"}});
}

std::string Attribute(const char* name, const std::string& value) {
  return absl::StrCat(" ", name, "=\"", Escaped(Printable(value)), "\"");
}

std::string TimeAttribute(const v1::Timings& timings) {
  return Attribute("time", absl::StrFormat("%.3f", timings.total_seconds()));
}

// Empty for a pass.
std::string ElementFor(v1::Outcome outcome) {
  switch (outcome) {
    case v1::OUTCOME_PASS:
      return "";
    case v1::OUTCOME_TOLERATED:
      return "skipped";
    case v1::OUTCOME_OVER_BUDGET:
    case v1::OUTCOME_FAIL:
      return "failure";
    default:
      return "error";
  }
}

std::string TestCase(const std::string& suite, const v1::CaseResult& result) {
  const std::string element = ElementFor(result.outcome()),
                    details = Escaped(DescribeCase(result, /*with_details=*/true));
  const std::string body =
      element.empty()
          ? absl::StrCat("<system-out>", Escaped(result.reason()), "\n", details, "</system-out>")
          : absl::StrCat("<", element, Attribute("message", result.reason()),
                         Attribute("type", WordFor(result.outcome())), ">", details, "</", element,
                         ">");
  return absl::StrCat("    <testcase", Attribute("classname", "zooparity." + suite),
                      Attribute("name", TitleOf(result)), TimeAttribute(result.report().timings()),
                      ">\n      ", body, "\n    </testcase>\n");
}

}  // namespace

std::string JUnitOf(const v1::SuiteReport& report) {
  std::map<std::string, int> counts;
  std::string body = "    <properties>\n";
  std::map<std::string, std::string> properties(report.labels().begin(), report.labels().end());
  properties["zooparity_version"] = report.zooparity_version();
  for (const auto& [name, value] : properties)
    absl::StrAppend(&body, "      <property", Attribute("name", name), Attribute("value", value),
                    "/>\n");
  body += "    </properties>\n";
  for (const v1::CaseResult& result : report.cases()) {
    ++counts[ElementFor(result.outcome())];
    body += TestCase(report.suite(), result);
  }

  google::protobuf::Timestamp started = report.timings().started();
  started.clear_nanos();
  const std::string totals =
      absl::StrCat(Attribute("name", report.suite()),
                   absl::StrFormat(R"( tests="%d" failures="%d" errors="%d")", report.cases_size(),
                                   counts["failure"], counts["error"]),
                   TimeAttribute(report.timings()));
  return absl::StrCat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", totals,
                      ">\n  <testsuite", totals,
                      Attribute("skipped", absl::StrCat(counts["skipped"])),
                      Attribute("timestamp", google::protobuf::util::TimeUtil::ToString(started)),
                      ">\n", body, "  </testsuite>\n</testsuites>\n");
}

}  // namespace zooparity
