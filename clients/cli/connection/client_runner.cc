#include "clients/cli/connection/client_runner.h"

#include <xxhash.h>

#include <iostream>
#include <mutex>
#include <random>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "clients/cli/terminal/end_signals.h"
#include "clients/cli/outputs/outcome.h"
#include "server/reports/common/table.h"
#include "clients/cli/connection/uploads.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"

namespace zooparity::cli {
namespace {

// Protobuf would send such a request and the other end would fail to parse it.
absl::Status CheckText(const v1::Comparison& request) {
  std::vector<std::string> texts = {
      request.model(),          request.data(),     request.preset(), request.recording(),
      request.weights(),        request.resize(),   request.record(), request.dump_to(),
      request.implementation(), request.host_kind()};
  texts.insert(texts.end(), request.hosts().begin(), request.hosts().end());
  texts.insert(texts.end(), request.dump().begin(), request.dump().end());
  texts.insert(texts.end(), request.backends().begin(), request.backends().end());
  texts.insert(texts.end(), request.inject().begin(), request.inject().end());
  for (const std::string& text : texts) {
    if (!IsUtf8(text))
      return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not valid UTF-8"));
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

absl::Status Complete(v1::Comparison& request, std::string& id) {
  RETURN_IF_ERROR(CheckText(request));
  if (id.empty()) id = NewRequestId();
  // The same id has to make the same request. A trace brings its own seed.
  if (!request.has_seed() && TracePaths(request).empty())
    request.set_seed(XXH32(id.data(), id.size(), 0));
  return absl::OkStatus();
}

}  // namespace

std::string NewRequestId() {
  std::random_device entropy;
  return absl::StrFormat("%08x%08x%08x%08x", entropy(), entropy(), entropy(), entropy());
}

struct Runner::State {
  State(Client client, bool remote) : client(std::move(client)), remote(remote) {}

  const Client client;
  const bool remote;
  // Held during a submission, so that no run is started without its id being known.
  std::mutex mutex;
  std::set<std::string> unended;
};

absl::StatusOr<Runner> Runner::Connect(const Endpoint& server) {
  const EndSignals signals;
  ASSIGN_OR_RETURN(Client client, Client::Connect(server));
  const auto state = std::make_shared<State>(std::move(client), !server.address.empty());
  std::thread([signals, watched = std::weak_ptr(state)] {
    const int signal = signals.Wait();
    // A second signal ends the process, should the server not answer.
    signals.Release();
    const std::shared_ptr<State> alive = watched.lock();
    if (alive) {
      alive->client.StopWaiting();
      // It stays locked until the process is gone.
      alive->mutex.lock();
      for (const std::string& run_id : alive->unended) {
        const absl::StatusOr<v1::Run> run = alive->client.Cancel(run_id);
        if (run.ok()) std::cerr << "\nzooparity: " << Printable(run->reason()) << "\n";
      }
    }
    raise(signal);
  }).detach();
  return Runner(state);
}

const Client& Runner::client() const { return state_->client; }

absl::Status Runner::Begin(v1::Comparison request, Submission submission) const {
  RETURN_IF_ERROR(Complete(request, submission.request_id));
  if (state_->remote && submission.upload) RETURN_IF_ERROR(Upload(client(), request));
  return Submit(request, submission).status();
}

absl::StatusOr<v1::Run> Runner::Submit(const v1::Comparison& request,
                                       const Submission& submission) const {
  const std::lock_guard lock(state_->mutex);
  ASSIGN_OR_RETURN(v1::Run run, client().Submit(request, Printable(submission.request_id)));
  state_->unended.insert(run.run_id());
  return run;
}

absl::StatusOr<v1::Run> Runner::Run(v1::Comparison request, Submission submission) const {
  RETURN_IF_ERROR(Complete(request, submission.request_id));
  // A server with no state folder forgets a run, and its files, when it restarts.
  constexpr int kMostSubmissions = 3;
  const bool uploads = state_->remote && submission.upload && request.uploads().empty();
  for (int count = 1;; ++count) {
    if (absl::Status sent = uploads ? Upload(client(), request) : absl::OkStatus(); !sent.ok()) {
      if (!request.suite().empty() && absl::IsInvalidArgument(sent))
        client().Refuse(request, Printable(sent.message()));
      return sent;
    }
    absl::StatusOr<v1::Run> run = SubmitAndAwait(request, submission);
    if (!absl::IsNotFound(run.status()) || !state_->remote || count == kMostSubmissions) return run;
  }
}

absl::StatusOr<v1::Run> Runner::SubmitAndAwait(const v1::Comparison& request,
                                               const Submission& submission) const {
  ASSIGN_OR_RETURN(const v1::Run submitted, Submit(request, submission));
  if (submitted.state() == v1::RUN_STATE_CANCELLED) {
    std::cerr << "zooparity: the request id is that of an earlier run, which was cancelled; "
                 "another id starts a new one\n";
  }
  absl::StatusOr<v1::Run> ended =
      submission.shows_progress ? AwaitEnd(client(), submitted.run_id())
                                : client().Watch(submitted.run_id(), [](const v1::Run& /*run*/) {});
  // If a signal ended the run, this waits for it to end the process too.
  const std::lock_guard lock(state_->mutex);
  state_->unended.erase(submitted.run_id());
  return ended;
}

}  // namespace zooparity::cli
