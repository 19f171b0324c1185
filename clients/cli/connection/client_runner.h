#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "clients/cli/connection/client.h"
#include "server/workflows/runner.h"

namespace zooparity::cli {

inline constexpr const char* kCommandStopped = "the command was stopped before the run ended";

// Runs a workflow's requests through the API. A signal that ends this process first cancels the
// runs, which would otherwise hold up a server's queue. Any later request is declined, so the
// command soon writes what it has. The signal takes effect once the runner is gone, or after a few
// seconds.
class ClientRunner final : public Runner {
 public:
  struct Options {
    // Sends a request's files first, unless the service is in this process.
    bool uploads = true;
    // On a terminal.
    bool shows_progress = true;
    // The error of a request that a signal leaves without a report.
    std::string stopped = kCommandStopped;
  };

  // Call it before any other thread is started. An empty address means a service in this process.
  static absl::StatusOr<ClientRunner> Connect(const Endpoint& server, const Options& options);

  const Client& client() const;

  RunResult Run(const v1::Comparison& request, const std::string& request_id) override;
  int Lookahead() override;
  void Begin(const v1::Comparison& request, const std::string& request_id) override;

 private:
  struct State;

  explicit ClientRunner(std::shared_ptr<State> state) : state_(std::move(state)) {}

  absl::StatusOr<v1::Run> RunToEnd(v1::Comparison request, const std::string& request_id) const;
  absl::StatusOr<v1::Run> Submit(const v1::Comparison& request,
                                 const std::string& request_id) const;
  absl::StatusOr<v1::Run> SubmitAndAwait(const v1::Comparison& request,
                                         const std::string& request_id) const;

  std::shared_ptr<State> state_;
};

// Waits for a run to end, with progress on a terminal.
absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id);

// Fetches the run's report, if it has one.
RunResult ResultOf(const Client& client, const absl::StatusOr<v1::Run>& run);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_
