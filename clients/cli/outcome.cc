#include "clients/cli/outcome.h"

#include <iostream>

#include "absl/strings/str_cat.h"
#include "clients/cli/json_report.h"
#include "clients/cli/progress_line.h"
#include "clients/cli/summary.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity::cli {

absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id) {
  const ProgressLine line;
  return client.Watch(run_id, [&](const v1::Run& run) { line.Show(run.progress()); });
}

absl::StatusOr<Exit> Present(const Client& client, const v1::Run& run, const std::string& server,
                             const std::string& json) {
  if (run.state() == v1::RUN_STATE_REFUSED) return absl::InvalidArgumentError(run.reason());
  if (run.state() != v1::RUN_STATE_FINISHED) {
    return absl::UnavailableError(absl::StrCat(
        "run ", run.run_id(),
        " has no verdict: ", run.has_ended() ? run.reason() : "it is " + Name(run.state())));
  }
  ASSIGN_OR_RETURN(const v1::Report report, client.GetReport(run.run_id()));
  (json == kStandardOutput ? std::cerr : std::cout) << Summarize(report, server) << std::flush;
  const absl::Status written = json.empty() ? absl::OkStatus() : WriteJson(report, json);
  if (!written.ok()) std::cerr << "zooparity: " << Printable(written.message()) << "\n";
  // A fault stays a fault, even if its report is lost.
  if (report.verdict() == v1::VERDICT_FAIL) return Exit::kFault;
  return report.verdict() == v1::VERDICT_PASS && written.ok() ? Exit::kPass : Exit::kNoVerdict;
}

}  // namespace zooparity::cli
