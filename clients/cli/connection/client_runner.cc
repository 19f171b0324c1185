#include "clients/cli/connection/client_runner.h"

#include <xxhash.h>

#include <iostream>

#include "clients/cli/connection/uploads.h"
#include "clients/cli/terminal/progress_line.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"

namespace zooparity::cli {

RunResult ClientRunner::Run(const v1::Comparison& request, const std::string& request_id) {
  session_.Begin();
  const absl::Status stopped = absl::AbortedError(kCommandStopped);
  if (session_.is_stopped()) return {stopped, stopped};
  RunResult ran = ResultOf(session_.client(),
                           RunToEnd(request, request_id.empty() ? NewRequestId() : request_id));
  if (session_.is_stopped() && !ran.report.ok()) ran.report = stopped;
  return ran;
}

absl::StatusOr<v1::Run> ClientRunner::RunToEnd(v1::Comparison request,
                                               const std::string& request_id) const {
  RETURN_IF_ERROR(CheckText(request));
  // The same id has to make the same request. A trace brings its own seed.
  if (!request.has_seed() && TracePaths(request).empty())
    request.set_seed(XXH32(request_id.data(), request_id.size(), 0));
  for (int count = 1;; ++count) {
    if (Uploaded uploaded; uploads_) {
      RETURN_IF_ERROR(UploadFiles(session_.client(), request, uploaded));
      uploaded.Announce();
    }
    absl::StatusOr<v1::Run> run = SubmitAndAwait(request, request_id);
    if (!absl::IsNotFound(run.status()) || !session_.is_remote() || count == kMostSubmissions)
      return run;
  }
}

absl::StatusOr<v1::Run> ClientRunner::SubmitAndAwait(const v1::Comparison& request,
                                                     const std::string& request_id) const {
  const Client& client = session_.client();
  Session::Work work(session_);
  if (session_.is_stopped()) return absl::AbortedError(kCommandStopped);
  ASSIGN_OR_RETURN(const v1::Run submitted, client.Submit(request, Printable(request_id)));
  work.Began([client, run_id = submitted.run_id()]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const v1::Run run, client.Cancel(run_id));
    return run.reason();
  });
  if (submitted.state() == v1::RUN_STATE_CANCELLED) {
    std::cerr << "zooparity: the request id is that of an earlier run, which was cancelled; "
                 "another id starts a new one\n";
  }
  return AwaitEnd(client, submitted.run_id());
}

absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id) {
  const ProgressLine line;
  return client.Watch(run_id, [&](const v1::Run& run) { line.Show(run.progress()); });
}

RunResult ResultOf(const Client& client, const absl::StatusOr<v1::Run>& run) {
  const absl::Status finished = run.ok() ? CheckHasReport(*run) : run.status();
  return {run, finished.ok() ? client.GetReport(run->run_id()) : finished};
}

}  // namespace zooparity::cli
