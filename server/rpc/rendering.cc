#include "server/rpc/rendering.h"

#include <utility>

#include "server/reports/text/run/summary.h"
#include "server/reports/text/suite_text.h"
#include "server/workflows/gate/case_result.h"

namespace zooparity {

absl::StatusOr<std::string> Render(v1::Report report, bool html, const HtmlOptions& options) {
  if (html) return HtmlReport(std::move(report), options);
  const v1::CaseResult result = Gate{.server = options.server}.Judge(report.comparison(), report);
  return Summarize(report, options.server) + DescribeGate(result, /*baseline=*/nullptr);
}

}  // namespace zooparity
