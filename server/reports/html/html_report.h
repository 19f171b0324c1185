#ifndef ZOOPARITY_SERVER_REPORTS_HTML_HTML_REPORT_H_
#define ZOOPARITY_SERVER_REPORTS_HTML_HTML_REPORT_H_

#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

struct HtmlOptions {
  // For the command that repeats the run. Empty: in the client's process.
  std::string server;
  // The page is at /runs/ID, and may link to the run's files.
  bool served = false;
  // As in v1::Run.
  bool reproducers_dropped = false;
};

// One page that needs no other file. It shows the tensors of at most 8 steps.
absl::StatusOr<std::string> HtmlReport(v1::Report report, const HtmlOptions& options);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_HTML_HTML_REPORT_H_
