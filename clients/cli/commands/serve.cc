#include "clients/cli/commands/serve.h"

#include <sys/resource.h>

#include <csignal>
#include <iostream>

#include "absl/strings/strip.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/terminal/end_signals.h"
#include "clients/cli/terminal/standard_output.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {
namespace {

absl::StatusOr<Service::Ports> PortsOf(const ServeFlags& flags) {
  Service::Ports ports{.public_url = std::string(absl::StripSuffix(flags.public_url, "/"))};
  const bool is_url =
      flags.public_url.starts_with("http://") || flags.public_url.starts_with("https://");
  if (!flags.public_url.empty() && (!is_url || !IsUtf8(flags.public_url)))
    return Refusal("--public-url must begin with http:// or https://");
  ASSIGN_OR_RETURN(ports.api, Address::Parse("--listen", flags.listen));
  ASSIGN_OR_RETURN(ports.web, Address::Parse("--metrics-listen", flags.metrics_listen));
  ASSIGN_OR_RETURN(ports.access, Access::Load(flags.access));

  if (flags.insecure) return ports;

  const Address& exposed = ports.api.IsLoopback() ? ports.web : ports.api;
  Access& access = ports.access;
  if (!exposed.IsLoopback() && !access.uses_tls()) {
    if (!access.wants_token()) {
      return Refusal("serving on ", exposed.ToString(),
                     " needs --tls-cert and --token-file; or --insecure, with which anyone who "
                     "reaches it can use the service");
    }
    std::cerr << "zooparity: without --tls-cert, tokens cross the network in the clear\n";
  }
  // TLS alone keeps nobody out.
  if (!access.wants_token() && !access.wants_certificate()) RETURN_IF_ERROR(access.DrawToken());
  return ports;
}

// Each connection takes a descriptor, and the usual soft limit is 1,024.
void RaiseFileLimit() {
  rlimit files{};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

std::string Greeting(const Service& service) {
  const std::string address = service.api_address().ToString();
  std::string text = absl::StrCat("zooparity is listening on ", address, ", with metrics at ",
                                  service.web_url(), "/metrics\n");
  if (service.token_link().empty()) return text;
  absl::StrAppend(&text, "Your own clients find its token by themselves. For a browser, ");
  if (!OthersMayReadStandardOutput())
    return absl::StrCat(text, "open ", service.token_link(), "\n");
  return absl::StrCat(text, "`zooparity token --link --server ", address,
                      "` prints a link, which is left out of a log that others can read.\n");
}

void AddAccess(Command command, ServeFlags& flags) {
  command.BeginGroup("Access");
  command.Text("--tls-cert", flags.access.certificate, "FILE",
               "Speak TLS on both ports, with this certificate");
  command.Text("--tls-key", flags.access.key, "FILE", "Its key");
  command.Text("--tls-client-ca", flags.access.client_authority, "FILE",
               "Admit only clients that this authority has certified");
  command.Text(
      "--token-file", flags.access.tokens, "FILE",
      "Admit only clients that have one of its lines as a token [one is drawn, for this user]");
  command.Switch("--insecure", flags.insecure,
                 "With neither tokens nor --tls-client-ca, admit anyone, even beyond loopback");
  Service::Options& service = flags.service;
  command.Folders("--data-root", service.data_roots,
                  "A folder whose files requests may read without uploading them [none]");
  command.Folders("--library-root", service.library_roots,
                  "A folder whose libraries requests may load, and so run, with library= [none]");
  command.Switch("--allow-injection", service.policy.allow_injection, "Let requests plant faults");
}

void AddLimits(Command command, Service::Options& service) {
  using Seconds = RunQueue::Seconds;
  command.BeginGroup("Limits");
  command.Count(
      "--keep-runs", [&](int64_t runs) { service.retention.runs = runs; },
      "Forget all but so many runs [all are kept]");
  command.Count(
      "--keep-days",
      [&](int64_t days) { service.retention.days = std::min<int64_t>(days, 36'500); },
      "Forget older runs [all are kept]");
  command.Count(
      "--queue-limit", [&](int64_t runs) { service.queue.waiting = runs; },
      absl::StrCat("Runs that may wait [", service.queue.waiting, "]"));
  command.Seconds(
      "--longest-run", [&](double seconds) { service.queue.longest_run = Seconds(seconds); },
      "Cancel a run that has run so long [none]");
  command.Count(
      "--memory-limit", [&](int64_t mib) { service.host.memory_bytes = mib << 20; },
      "Refuse a run that needs more MiB [the machine's]");
  command.Seconds(
      "--memory-wait", [&](double seconds) { service.host.memory_wait = Seconds(seconds); },
      absl::StrCat("How long a run waits for memory that others hold [",
                   service.host.memory_wait.count(), "]"));
  command.Count(
      "--upload-limit", [&](int64_t mib) { service.upload_limit = mib << 20; },
      absl::StrCat("Keep this many MiB of uploads [", service.upload_limit >> 20, "]"));
  command.Count(
      "--series-limit", [&](int64_t series) { service.series_limit = series; },
      absl::StrCat("Series that show runs in /metrics [", service.series_limit, "]"));
}

}  // namespace

absl::StatusOr<Exit> Serve(const ServeFlags& flags,
                           const std::function<void(const Service&)>& on_start) {
  const EndSignals signals;
  // Neither a client nor a reader of the log ends the server by going away.
  std::signal(SIGPIPE, SIG_IGN);
  RaiseFileLimit();
  Service::Options options = flags.service;
  // One flag lifts the guards of the ports and that of the queue.
  options.fleet.queue.insecure = flags.insecure;
  ASSIGN_OR_RETURN(options.ports, PortsOf(flags));
  ASSIGN_OR_RETURN(const std::unique_ptr<Service> service, Service::Start(options));
  std::cout << Greeting(*service) << std::flush;
  on_start(*service);
  const int signal = signals.Wait();
  // A second signal ends the process at once, which loses nothing that is in a state folder.
  signals.Release();
  if (signal == SIGTERM) service->Drain(RunQueue::Seconds(flags.drain_seconds));
  return Exit::kPass;
}

void AddServeFlags(Command command, ServeFlags& flags, const std::string& usual_state) {
  Service::Options& service = flags.service;
  command.Text("--listen", flags.listen, "HOST:PORT",
               "For gRPC; port 0 takes a free one [" + flags.listen + "]");
  command.Text("--metrics-listen", flags.metrics_listen, "HOST:PORT",
               "For the web pages and /metrics [" + flags.metrics_listen + "]");
  command.Text("--public-url", flags.public_url, "URL",
               "Where browsers reach those pages [at that address]");
  command.Text(
      "--state", [&service](const std::string& path) { service.state = path; }, "DIR",
      "Keep runs and reports there [" + usual_state + "]");
  command.List("--main-branch", service.policy.main_branches, "NAME",
               "A branch whose suites feed trends and alerts [main, master]");
  command.Seconds(
      "--drain", [&flags](double seconds) { flags.drain_seconds = seconds; },
      absl::StrCat("How long a run may go on after SIGTERM [", flags.drain_seconds, "]"));
  AddAccess(command, flags);
  AddLimits(command, service);
  fleet::Fleet::Options& fleet = service.fleet;
  AddQueueFlags(command, fleet.queue, "Hand runs to agents through this NATS [they run here]");
  command.Seconds(
      "--lease", [&fleet](double seconds) { fleet.lease = RunQueue::Seconds(seconds); },
      absl::StrCat("A run goes to another agent when its own is silent for so long [",
                   fleet.lease.count(), "]"));
  command.Seconds(
      "--agent-wait", [&fleet](double seconds) { fleet.agent_wait = RunQueue::Seconds(seconds); },
      absl::StrCat("How long a run waits for an agent that may be starting [",
                   fleet.agent_wait.count(), "]"));
}

void AddServe(Command program) {
  const Command command =
      program.Add("serve", "Run the gRPC service, with its web pages and metrics");
  auto& flags = command.Runs<ServeFlags>(
      [](const ServeFlags& given) { return Serve(given, [](const Service& /*service*/) {}); });
  AddServeFlags(command, flags, "the last 200, in memory");
}

}  // namespace zooparity::cli
