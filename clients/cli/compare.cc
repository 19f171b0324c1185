#include <filesystem>
#include <future>
#include <thread>

#include "absl/strings/str_cat.h"
#include "clients/cli/end_signals.h"
#include "clients/cli/json_report.h"
#include "clients/cli/outcome.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity::cli {
namespace {

// Protobuf would send such a request and the other end would fail to parse it.
absl::Status CheckText(const v1::Comparison& request) {
  std::vector<std::string> texts = {request.model(), request.data(), request.preset()};
  texts.insert(texts.end(), request.backends().begin(), request.backends().end());
  texts.insert(texts.end(), request.inject().begin(), request.inject().end());
  for (const std::string& text : texts) {
    if (!IsUtf8(text))
      return absl::InvalidArgumentError(absl::StrCat("'", text, "' is not valid UTF-8"));
  }
  return absl::OkStatus();
}

// A run on another process's server would otherwise go on after Ctrl-C, and hold up the queue.
absl::StatusOr<v1::Run> SubmitUntilSignal(const Client& client, const v1::Comparison& request,
                                          const EndSignals& signals) {
  std::promise<std::string> run_id;
  std::thread([client, signals, submitted = run_id.get_future()]() mutable {
    const int signal = signals.Wait();
    // A second signal ends the process, should the server not answer.
    signals.Release();
    if (const std::string id = submitted.get(); !id.empty()) client.Cancel(id).IgnoreError();
    raise(signal);
  }).detach();
  absl::StatusOr<v1::Run> run = client.Submit(request);
  run_id.set_value(run.ok() ? run->run_id() : "");
  return run;
}

}  // namespace

absl::StatusOr<Exit> Compare(CompareFlags flags) {
  v1::Comparison& request = flags.request;
  const bool remote = !flags.server.empty();
  // The server's working directory is not ours.
  if (remote && !request.data().empty())
    request.set_data(std::filesystem::absolute(request.data()));
  RETURN_IF_ERROR(CheckText(request));
  if (!flags.json.empty()) RETURN_IF_ERROR(CheckWritable(flags.json));

  std::optional<EndSignals> signals;
  if (remote) signals.emplace();
  ASSIGN_OR_RETURN(const Client client, Client::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::Run submitted,
                   signals ? SubmitUntilSignal(client, request, *signals) : client.Submit(request));
  ASSIGN_OR_RETURN(const v1::Run run, AwaitEnd(client, submitted.run_id()));
  return Present(client, run, flags.server, flags.json);
}

}  // namespace zooparity::cli
