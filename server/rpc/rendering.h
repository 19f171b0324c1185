#ifndef ZOOPARITY_SERVER_RPC_RENDERING_H_
#define ZOOPARITY_SERVER_RPC_RENDERING_H_

#include <string>

#include "absl/status/statusor.h"
#include "server/reports/html/html_report.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// The HTML page, or else the summary and the gate as the command line prints them.
absl::StatusOr<std::string> Render(v1::Report report, bool html, const HtmlOptions& options);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_RENDERING_H_
