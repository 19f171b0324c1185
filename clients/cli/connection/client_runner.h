#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "clients/cli/connection/session.h"
#include "server/workflows/runner.h"

namespace zooparity::cli {

// A server with no state folder forgets its runs, and their files, when it restarts. They are then
// sent again, up to this many times in all.
inline constexpr int kMostSubmissions = 3;

// Runs requests through the API, with progress on a terminal. After a signal it declines them.
class ClientRunner final : public Runner {
 public:
  // With `uploads` it sends a request's files first, unless the service is in this process.
  explicit ClientRunner(Session session, bool uploads = true)
      : session_(std::move(session)), uploads_(uploads && session_.is_remote()) {}

  RunResult Run(const v1::Comparison& request, const std::string& request_id) override;

 private:
  absl::StatusOr<v1::Run> RunToEnd(v1::Comparison request, const std::string& request_id) const;
  absl::StatusOr<v1::Run> SubmitAndAwait(const v1::Comparison& request,
                                         const std::string& request_id) const;

  const Session session_;
  const bool uploads_;
};

// Waits for a run to end, with progress on a terminal.
absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id);

// Fetches the run's report, if it has one.
RunResult ResultOf(const Client& client, const absl::StatusOr<v1::Run>& run);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_
