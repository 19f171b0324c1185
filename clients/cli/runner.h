#ifndef ZOOPARITY_CLIENTS_CLI_RUNNER_H_
#define ZOOPARITY_CLIENTS_CLI_RUNNER_H_

#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "clients/cli/client.h"

namespace zooparity::cli {

// Runs one request after another, with progress on a terminal. A signal that ends this process
// first cancels the run, which would otherwise hold up a server's queue, and prints what it had
// shown.
class Runner {
 public:
  // Before any other thread is started. An empty address means a service in this process.
  static absl::StatusOr<Runner> Connect(const std::string& server);

  const Client& client() const;

  // Returns the run as it ended. A server that is not our own is first sent the files, if `upload`.
  absl::StatusOr<v1::Run> Run(v1::Comparison request, bool upload = true) const;

 private:
  struct State;

  explicit Runner(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_RUNNER_H_
