#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "clients/cli/connection/client.h"

namespace zooparity::cli {

std::string NewRequestId();

// Runs one request after another, with progress on a terminal. A signal that ends this process
// first cancels the run, which would otherwise hold up a server's queue, and prints what it had
// shown.
class Runner {
 public:
  struct Submission {
    // Empty: one is drawn.
    std::string request_id;
    // A server that is not our own is first sent the files.
    bool upload = true;
    bool shows_progress = true;
  };

  // Before any other thread is started. An empty address means a service in this process.
  static absl::StatusOr<Runner> Connect(const Endpoint& server);

  const Client& client() const;

  // Submits a run ahead of its turn. Run, given the same request and id, then finds it.
  absl::Status Begin(v1::Comparison request, Submission submission) const;

  // Returns the run as it ended.
  absl::StatusOr<v1::Run> Run(v1::Comparison request, Submission submission) const;
  absl::StatusOr<v1::Run> Run(v1::Comparison request) const {
    return Run(std::move(request), Submission());
  }

 private:
  struct State;

  explicit Runner(std::shared_ptr<State> state) : state_(std::move(state)) {}

  absl::StatusOr<v1::Run> Submit(const v1::Comparison& request, const Submission& submission) const;
  absl::StatusOr<v1::Run> SubmitAndAwait(const v1::Comparison& request,
                                         const Submission& submission) const;

  std::shared_ptr<State> state_;
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_RUNNER_H_
