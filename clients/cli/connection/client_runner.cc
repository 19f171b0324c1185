#include "clients/cli/connection/client_runner.h"

#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <iostream>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "clients/cli/connection/uploads.h"
#include "clients/cli/terminal/end_signals.h"
#include "clients/cli/terminal/progress_line.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/request/fields.h"
#include "server/engine/request/request.h"
#include "server/reports/common/table.h"

namespace zooparity::cli {
namespace {

constexpr std::chrono::seconds kTimeToPublish(5);

// Protobuf would send such a request and the other end would fail to parse it.
absl::Status CheckText(const v1::Comparison& request) {
  for (const RequestField& field : RequestFields()) {
    for (const std::string& text : field.Texts(request)) {
      if (!IsUtf8(text)) return Refusal("'", text, "' is not valid UTF-8");
    }
  }
  return absl::OkStatus();
}

absl::Status Upload(const Client& client, v1::Comparison& request) {
  ASSIGN_OR_RETURN(const UploadSummary summary, UploadFiles(client, request));
  if (summary.needed_bytes > 0) {
    std::cerr << "zooparity: uploaded " << Grouped(summary.sent_bytes) << " of "
              << Grouped(summary.needed_bytes) << " bytes"
              << (summary.sent_bytes < summary.needed_bytes ? "; the server had the rest\n" : "\n");
  }
  return absl::OkStatus();
}

absl::Status Complete(v1::Comparison& request, const std::string& id) {
  RETURN_IF_ERROR(CheckText(request));
  // The same id has to make the same request. A trace brings its own seed.
  if (!request.has_seed() && TracePaths(request).empty())
    request.set_seed(XXH32(id.data(), id.size(), 0));
  return absl::OkStatus();
}

}  // namespace

struct ClientRunner::State {
  State(const EndSignals& signals, Client client, bool remote, const Options& options)
      : signals(signals), client(std::move(client)), remote(remote), options(options) {}

  void DieOfPendingSignal() {
    if (signal == 0) return;
    const std::lock_guard cancelled(mutex);
    std::cout.flush();
    signals.Release();
    raise(signal);
  }

  const EndSignals signals;
  const Client client;
  const bool remote;
  const Options options;
  // Held during a submission, so that no run is started without its id being known.
  std::mutex mutex;
  std::set<std::string> unended;
  // The one that is to end the process, or 0.
  std::atomic<int> signal = 0;
  std::atomic<bool> has_begun = false;
};

absl::StatusOr<ClientRunner> ClientRunner::Connect(const Endpoint& server, const Options& options) {
  const EndSignals signals;
  ASSIGN_OR_RETURN(Client client, Client::Connect(server));
  const auto state =
      std::make_shared<State>(signals, std::move(client), !server.address.empty(), options);
  std::thread([signals, watched = std::weak_ptr(state)] {
    const int signal = signals.Wait();
    // A second signal ends the process, should the server not answer.
    signals.Release();
    std::shared_ptr<State> alive = watched.lock();
    if (alive && alive->has_begun) {
      alive->signal = signal;
      alive->client.StopWaiting();
      std::unique_lock lock(alive->mutex);
      for (const std::string& run_id : alive->unended) {
        const absl::StatusOr<v1::Run> run = alive->client.Cancel(run_id);
        if (run.ok()) std::cerr << "\nzooparity: " << Printable(run->reason()) << "\n";
      }
      lock.unlock();
      alive.reset();
      std::this_thread::sleep_for(kTimeToPublish);
    }
    raise(signal);
  }).detach();
  // The last runner raises the signal, or the command could exit before the thread above does.
  return ClientRunner({state.get(), [state](State* own) { own->DieOfPendingSignal(); }});
}

const Client& ClientRunner::client() const { return state_->client; }

RunResult ClientRunner::Run(const v1::Comparison& request, const std::string& request_id) {
  state_->has_begun = true;
  const absl::Status stopped = absl::AbortedError(state_->options.stopped);
  RunResult ran = {stopped, stopped};
  if (state_->signal == 0)
    ran = ResultOf(client(), RunToEnd(request, request_id.empty() ? NewRequestId() : request_id));
  if (state_->signal == 0 || ran.report.ok()) return ran;
  // Or the server would go on showing the case's last pass.
  if (!ran.run.ok() && !request.suite().empty()) client().Refuse(request, state_->options.stopped);
  return {ran.run, stopped};
}

// Enough that one slow run leaves no slot of a fleet idle.
int ClientRunner::Lookahead() {
  // Half of what a server without --state keeps.
  constexpr int kMost = 100;
  int slots = 0;
  const v1::ListHostsResponse fleet = client().ListHosts().value_or(v1::ListHostsResponse());
  for (const v1::Host& host : fleet.hosts()) slots += host.up() ? host.slots() : 0;
  return std::min(4 * slots, kMost);
}

void ClientRunner::Begin(const v1::Comparison& request, const std::string& request_id) {
  state_->has_begun = true;
  v1::Comparison whole = request;
  if (state_->signal != 0 || !Complete(whole, request_id).ok()) return;
  if (state_->remote && state_->options.uploads && !Upload(client(), whole).ok()) return;
  Submit(whole, request_id).IgnoreError();
}

absl::StatusOr<v1::Run> ClientRunner::RunToEnd(v1::Comparison request,
                                               const std::string& request_id) const {
  RETURN_IF_ERROR(Complete(request, request_id));
  // A server with no state folder forgets a run, and its files, when it restarts.
  constexpr int kMostSubmissions = 3;
  const bool uploads = state_->remote && state_->options.uploads && request.uploads().empty();
  for (int count = 1;; ++count) {
    if (absl::Status sent = uploads ? Upload(client(), request) : absl::OkStatus(); !sent.ok()) {
      if (!request.suite().empty() && absl::IsInvalidArgument(sent))
        client().Refuse(request, Printable(sent.message()));
      return sent;
    }
    absl::StatusOr<v1::Run> run = SubmitAndAwait(request, request_id);
    if (!absl::IsNotFound(run.status()) || !state_->remote || count == kMostSubmissions) return run;
  }
}

absl::StatusOr<v1::Run> ClientRunner::Submit(const v1::Comparison& request,
                                             const std::string& request_id) const {
  const std::lock_guard lock(state_->mutex);
  if (state_->signal != 0) return absl::AbortedError(state_->options.stopped);
  ASSIGN_OR_RETURN(v1::Run run, client().Submit(request, Printable(request_id)));
  state_->unended.insert(run.run_id());
  return run;
}

absl::StatusOr<v1::Run> ClientRunner::SubmitAndAwait(const v1::Comparison& request,
                                                     const std::string& request_id) const {
  ASSIGN_OR_RETURN(const v1::Run submitted, Submit(request, request_id));
  if (submitted.state() == v1::RUN_STATE_CANCELLED) {
    std::cerr << "zooparity: the request id is that of an earlier run, which was cancelled; "
                 "another id starts a new one\n";
  }
  absl::StatusOr<v1::Run> ended =
      state_->options.shows_progress
          ? AwaitEnd(client(), submitted.run_id())
          : client().Watch(submitted.run_id(), [](const v1::Run& /*run*/) {});
  const std::lock_guard lock(state_->mutex);
  state_->unended.erase(submitted.run_id());
  return ended;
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
