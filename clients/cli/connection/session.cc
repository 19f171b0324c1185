#include "clients/cli/connection/session.h"

#include <atomic>
#include <chrono>
#include <iostream>
#include <thread>

#include "clients/cli/terminal/end_signals.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {

struct Session::State {
  State(const EndSignals& signals, Client client, bool is_remote)
      : signals(signals), client(std::move(client)), is_remote(is_remote) {}

  void Stop(int received) {
    signal = received;
    client.StopWaiting();
    stop.request_stop();
    const std::lock_guard lock(mutex);
    if (!cancel) return;
    if (const absl::StatusOr<std::string> reason = cancel(); reason.ok())
      std::cerr << "\nzooparity: " << Printable(*reason) << "\n";
  }

  void DieOfPendingSignal() {
    if (signal == 0) return;
    const std::lock_guard cancelled(mutex);
    std::cout.flush();
    signals.Release();
    raise(signal);
  }

  const EndSignals signals;
  const Client client;
  const bool is_remote;
  std::mutex mutex;
  // Of the work that is under way, if any. Guarded by `mutex`.
  std::function<absl::StatusOr<std::string>()> cancel;
  std::stop_source stop;
  // The one that is to end the process, or 0.
  std::atomic<int> signal = 0;
  std::atomic<bool> has_begun = false;
};

Session::Work::Work(const Session& session) : state_(*session.state_), lock_(state_.mutex) {}

Session::Work::~Work() {
  if (!lock_.owns_lock()) lock_.lock();
  state_.cancel = nullptr;
}

void Session::Work::Began(std::function<absl::StatusOr<std::string>()> cancel) {
  if (!lock_.owns_lock()) return;
  state_.cancel = std::move(cancel);
  lock_.unlock();
}

absl::StatusOr<Session> Session::Connect(const Endpoint& server) {
  constexpr std::chrono::seconds kTimeToPublish(5);
  const EndSignals signals;
  ASSIGN_OR_RETURN(Client client, Client::Connect(server));
  const auto state = std::make_shared<State>(signals, std::move(client), !server.address.empty());
  std::thread([signals, kTimeToPublish, watched = std::weak_ptr(state)] {
    const int signal = signals.Wait();
    // A second signal ends the process, should the server not answer.
    signals.Release();
    if (std::shared_ptr<State> alive = watched.lock(); alive && alive->has_begun) {
      alive->Stop(signal);
      alive.reset();
      std::this_thread::sleep_for(kTimeToPublish);
    }
    raise(signal);
  }).detach();
  // The last copy raises the signal, or the command could exit before the thread above does.
  return Session({state.get(), [state](State* own) { own->DieOfPendingSignal(); }});
}

const Client& Session::client() const { return state_->client; }

bool Session::is_remote() const { return state_->is_remote; }

void Session::Begin() const { state_->has_begun = true; }

std::stop_token Session::stop() const { return state_->stop.get_token(); }

}  // namespace zooparity::cli
