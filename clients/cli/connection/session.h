#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_SESSION_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_SESSION_H_

#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "clients/cli/connection/client.h"

namespace zooparity::cli {

inline constexpr const char* kCommandStopped = "the command was stopped before the run ended";

// A command's connection. A signal that ends this process first cancels the command's work, which
// would otherwise hold up a server's queue, and lets the command write what it has. The signal
// takes effect once the last copy of the session is gone, or after a few seconds.
class Session {
  struct State;

 public:
  // A run or a suite that a signal must cancel. A signal waits from its construction until `Began`,
  // so that nothing is submitted without its id being known.
  class Work {
   public:
    explicit Work(const Session& session);
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;
    ~Work();

    // Only the first call counts. `cancel` returns what to tell the user.
    void Began(std::function<absl::StatusOr<std::string>()> cancel);

   private:
    State& state_;
    std::unique_lock<std::mutex> lock_;
  };

  // Call it before any other thread is started. An empty address means a service in this process.
  static absl::StatusOr<Session> Connect(const Endpoint& server);

  const Client& client() const;
  bool is_remote() const;

  // Until this is called, a signal ends the process at once.
  void Begin() const;
  // Requested by a signal.
  std::stop_token stop() const;
  bool is_stopped() const { return stop().stop_requested(); }

 private:
  explicit Session(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_SESSION_H_
