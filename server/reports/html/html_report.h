#ifndef ZOOPARITY_SERVER_REPORTS_HTML_HTML_REPORT_H_
#define ZOOPARITY_SERVER_REPORTS_HTML_HTML_REPORT_H_

#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

struct HtmlOptions {
  // For the command that repeats the run. Empty: in the client's process.
  std::string server;
  // As in v1::Run.
  bool reproducers_dropped = false;
  // For a page at /runs/ID, which may link to the run's files and use the server's styles and
  // scripts: markup for the end of its head, and for the start of its body.
  std::string served_head;
  std::string served_top;
};

// One page that needs no other file. It shows the tensors of at most 8 steps.
absl::StatusOr<std::string> HtmlReport(v1::Report report, const HtmlOptions& options);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_REPORTS_HTML_HTML_REPORT_H_
