#include "server/fleet/agent.h"

#include <unistd.h>

#include <csignal>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/flags/shared_flags.h"
#include "clients/cli/terminal/end_signals.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {
namespace {

struct AgentFlags {
  fleet::Agent::Options agent = {.slot = {.host = {.memory_wait = std::chrono::minutes(5)}}};
  double drain_seconds = 60;
};

absl::StatusOr<Exit> RunAgent(const AgentFlags& flags) {
  const EndSignals signals;
  ASSIGN_OR_RETURN(const std::unique_ptr<fleet::Agent> agent,
                   fleet::Agent::Start(flags.agent, [] { kill(getpid(), SIGINT); }));
  const v1::Host& host = agent->host();
  std::cout << "zooparity is the agent " << host.name() << ", of the kind " << host.kind()
            << ", with " << host.slots() << (host.slots() == 1 ? " slot\n" : " slots\n")
            << std::flush;
  const int signal = signals.Wait();
  signals.Release();
  RETURN_IF_ERROR(agent->refusal());
  if (signal == SIGTERM) agent->Drain(std::chrono::duration<double>(flags.drain_seconds));
  return Exit::kPass;
}

}  // namespace

void AddAgent(Command program) {
  const Command command = program.Add("agent", "Run comparisons for a service that has a fleet");
  auto& flags = command.Runs<AgentFlags>(RunAgent);
  fleet::Agent::Options& agent = flags.agent;
  command.Text("--name", agent.name, "NAME", "Unique in the fleet [the machine's]");
  command.Text("--kind", agent.kind, "NAME", "What --host-kind asks for [its GPU's name, or cpu]");
  command.Count(
      "--slots", [&agent](int slots) { agent.slots = slots; },
      "Runs at a time [one for each GPU, or 1]");
  command.Count(
      "--memory-limit", [&agent](int64_t mib) { agent.slot.host.memory_bytes = mib << 20; },
      "MiB for one run [the machine's, over its slots]");
  command.Text(
      "--cache", [&agent](const std::string& path) { agent.cache = path; }, "DIR",
      "Keep uploads there [until the agent ends]");
  command.Count(
      "--upload-limit", [&agent](int64_t mib) { agent.cache_bytes = mib << 20; },
      absl::StrCat("Keep this many MiB of them [", agent.cache_bytes >> 20, "]"));
  command.Folders("--data-root", agent.data_roots, "As for serve: such files do not travel [none]");
  command.Folders("--library-root", agent.slot.library_roots, "Likewise [none]");
  command.List("--inject", agent.slot.inject, "FAULT",
               "Plant a fault in every run, to see this host singled out");
  command.Seconds(
      "--drain", [&flags](double seconds) { flags.drain_seconds = seconds; },
      absl::StrCat("How long its runs may go on after SIGTERM [", flags.drain_seconds, "]"));
  AddQueueFlags(command, agent.queue, "The NATS of the service").Required();
  command.Switch("--insecure", agent.queue.insecure, "Join a NATS that anyone can use");
}

}  // namespace zooparity::cli
