#include <grpc/support/log.h>

#include <iostream>

#include "clients/cli/flags/command.h"
#include "clients/cli/terminal/standard_output.h"

namespace zooparity::cli {
namespace {

constexpr const char* kCompareFooter =
    R"(A side is name[:key=value,...]; `zooparity backends` lists the names and keys. Or it is
trace:FILE, which was recorded elsewhere and needs no --model.
A fault is kind[:side=,layer=,phase=,tensor=,step=,factor=,rate=]; `zooparity selftest` shows each kind.

Examples:
  zooparity compare --model resnet18_v1 --data train.rec --steps 2
  zooparity compare --model net.onnx --data batch.safetensors
  zooparity compare --model resnet50 --weights model.safetensors
  zooparity compare --model densenet121 --backend onednn --backend cudnn:math=tf32
  zooparity compare --model resnet18_v1 --backend onednn --backend onednn:layout=nchw
  zooparity compare --model resnet18_v1 --explain
  zooparity compare --model resnet18_v1 --until-fail --stress
  zooparity compare --model resnet18_v1 --inject scaled-output:side=1,layer=stage2.block1.conv1

Exit codes: 0 pass, 1 a backend is at fault, 2 bad request or input, 3 no verdict.)";

constexpr const char* kSuiteFooter =
    R"(The file lists models, sides and seeds, and may set any flag of compare:
  name: nightly
  sides: [onednn, cudnn]
  seeds: [1, 2]
  batch: 4
  models: [resnet18_v1, nets/mine.onnx]

Exit codes: 0 pass, 1 a fault or an overspent budget, 2 bad request or input, 3 no verdict.)";

constexpr const char* kSweepFooter =
    R"(Examples:
  zooparity sweep --model resnet50 --batch 2
  zooparity sweep --model net.onnx --backend onednn:isa=avx2,threads=1 --all
  zooparity sweep --random --seed 1 --seconds 600
Exit codes: 0 pass, 1 a bug was found, 2 bad request or input, 3 no verdict.)";

void AddCompare(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("compare", "Run steps on two or more sides, and audit each");
  command.footer(kCompareFooter);
  auto& flags = FlagsFor<CompareFlags>(command, action, Compare);
  for (const ComparisonFlag& flag : ComparisonFlags())
    AddComparisonFlag(command, flag.name, flags.request);
  AddGate(command, flags, /*is_one_run=*/true);
  command.add_flag("--after-input", flags.after_input,
                   "Get ready, and begin at the first byte of standard input");
}

void AddSuites(CLI::App& app, Action& action) {
  CLI::App& suite = *app.add_subcommand("suite", "Run the comparisons that a YAML file lists");
  suite.footer(kSuiteFooter);
  CLI::App& benchmark =
      *app.add_subcommand("benchmark", "Run the whole zoo with fixed seeds, and print one table");
  for (CLI::App* command : {&suite, &benchmark}) {
    auto& flags = FlagsFor<SuiteFlags>(*command, action, RunSuite);
    if (command == &suite) {
      AddText(suite, "file", flags.file, "FILE", "The suite")->required();
    } else {
      AddText(benchmark, "--against", flags.against, "FILE",
              "Set the figures beside those of another --json");
    }
    AddTexts(
        *command, "--only", [&flags](const auto& patterns) { flags.only = patterns; }, "PATTERN",
        "Run only the cases of such a name; may be repeated");
    AddComparisonFlag(*command, "backend", flags.overrides,
                      command == &suite ? "Once for each side [the file's]"
                                        : "Once for each side [onednn, cudnn, cudnn:math=tf32]");
    for (const char* name : {"deadline", "host-kind", "host", "each-host"})
      AddComparisonFlag(*command, name, flags.overrides);
    AddText(*command, "--reports", flags.reports, "DIR",
            "Write each run's HTML and JSON report there")
        ->group("Reports");
    AddGate(*command, flags, /*is_one_run=*/false);
  }
}

void AddReplay(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("replay", "Run the operation that a finding saved, on any side");
  command.footer(
      "Examples:\n  zooparity replay FILE --shrink\n  zooparity replay FILE --backend "
      "onednn:isa=avx2 --backend cudnn");
  auto& flags = FlagsFor<ReplayFlags>(command, action, Replay);
  v1::Comparison& request = flags.request;
  AddText(command, "file", *request.mutable_recording(), "FILE", "A reproducer")->required();
  AddComparisonFlag(command, "backend", request,
                    "Once for each side [the one that it was recorded on]");
  AddText(command, "--implementation", *request.mutable_implementation(), "NAME",
          "As a sweep names it [the recorded one; with --backend, the library's choice]");
  command.add_flag("--shrink", flags.shrink, "Find and save the smallest shape that still fails");
  for (const char* name : {"repeat", "until-fail", "stress"})
    AddComparisonFlag(command, name, request);
  AddComparisonFlag(command, "timeout", request, "Seconds until a side counts as hung [20]");
  AddComparisonFlag(command, "inject", request, "Plant a fault, as in compare");
  AddComparisonFlag(command, "seed", request, "Drives a planted fault [that of the recorded run]");
  for (const char* name : {"host-kind", "host", "each-host"})
    AddComparisonFlag(command, name, request);
  AddOutputs(command, flags.outputs);
  AddServer(command, flags.server);
}

void AddSweep(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand(
      "sweep",
      "Audit every implementation that a library has, on a model's operations or on drawn ones");
  command.footer(kSweepFooter);
  auto& flags = FlagsFor<SweepFlags>(command, action, RunSweep);
  v1::Comparison& request = flags.request;
  CLI::Option* const random = command.add_flag(
      "--random", flags.random, "Draw layers of awkward shapes, in place of a model");
  for (const char* name : {"model", "batch", "image-size", "classes", "mode"}) {
    AddComparisonFlag(command, name, request);
    command.get_option(std::string("--") + name)->excludes(random);
  }
  AddComparisonFlag(command, "backend", request,
                    "May be repeated. A key that it sets is not swept [each library that runs]");
  AddComparisonFlag(command, "seed", request, "Drives the inputs and the drawn layers [drawn]");
  AddNumber<double>(
      command, "--seconds", [&flags](double seconds) { flags.seconds = seconds; },
      "Start nothing new after so long [with --random, 60]");
  AddNumber<int>(
      command, "--layers", [&flags](int layers) { flags.layers = layers; },
      "Draw so many, however long that takes");
  command.get_option("--layers")->needs(random);
  AddComparisonFlag(command, "repeat", request, "Runs in each trial [2]");
  AddComparisonFlag(command, "stress", request);
  AddComparisonFlag(command, "timeout", request,
                    "Seconds until a kernel counts as hung [300; with --random, 5]");
  command.option_defaults()->group("Reports");
  command.add_flag("--all", flags.in_full, "Print each trial; with --random, each implementation");
  AddText(command, "--json", flags.outputs.json, "FILE",
          "Write the whole report there; - is standard output");
  AddText(command, "--reproducers", flags.outputs.reproducers, "DIR",
          "Save each bug there [" + flags.outputs.reproducers + "]");
  AddServer(command, flags.server);
}

void AddSelfTest(CLI::App& app, Action& action) {
  CLI::App& command = *app.add_subcommand(
      "selftest", "Plant every kind of fault on each side, and show what is caught");
  auto& flags = FlagsFor<SelfTestFlags>(command, action, RunSelfTest);
  AddComparisonFlag(command, "backend", flags.request,
                    "Once for each side; one is enough [onednn, cudnn]");
  AddComparisonFlag(command, "seed", flags.request, "Drives the inputs and the faults [1]");
  AddServer(command, flags.server);
}

void AddAccess(CLI::App& command, ServeFlags& flags) {
  command.option_defaults()->group("Access");
  AddText(command, "--tls-cert", flags.access.certificate, "FILE",
          "Speak TLS on both ports, with this certificate");
  AddText(command, "--tls-key", flags.access.key, "FILE", "Its key");
  AddText(command, "--tls-client-ca", flags.access.client_authority, "FILE",
          "Admit only clients that this authority has certified");
  AddText(command, "--token-file", flags.access.tokens, "FILE",
          "Admit only clients that have one of its lines as a token [one is drawn, for this user]");
  command.add_flag("--insecure", flags.insecure,
                   "With neither tokens nor --tls-client-ca, admit anyone, even beyond loopback");
  Service::Options& service = flags.service;
  AddFolders(command, "--data-root", service.data_roots,
             "A folder whose files requests may read without uploading them [none]");
  AddFolders(command, "--library-root", service.library_roots,
             "A folder whose libraries requests may load, and so run, with library= [none]");
  command.add_flag("--allow-injection", service.policy.allow_injection,
                   "Let requests plant faults");
}

void AddLimits(CLI::App& command, Service::Options& service) {
  using Seconds = RunQueue::Seconds;
  command.option_defaults()->group("Limits");
  AddNumber<int64_t>(
      command, "--keep-runs", [&](int64_t runs) { service.retention.runs = runs; },
      "Forget all but so many runs [all are kept]");
  AddNumber<int64_t>(
      command, "--keep-days",
      [&](int64_t days) { service.retention.days = std::min<int64_t>(days, 36'500); },
      "Forget older runs [all are kept]");
  AddNumber<int64_t>(
      command, "--queue-limit", [&](int64_t runs) { service.queue.waiting = runs; },
      absl::StrCat("Runs that may wait [", service.queue.waiting, "]"));
  AddNumber<double>(
      command, "--longest-run",
      [&](double seconds) { service.queue.longest_run = Seconds(seconds); },
      "Cancel a run that has run so long [none]");
  AddNumber<int64_t>(
      command, "--memory-limit", [&](int64_t mib) { service.host.memory_bytes = mib << 20; },
      "Refuse a run that needs more MiB [the machine's]");
  AddNumber<double>(
      command, "--memory-wait",
      [&](double seconds) { service.host.memory_wait = Seconds(seconds); },
      absl::StrCat("How long a run waits for memory that others hold [",
                   service.host.memory_wait.count(), "]"));
  AddNumber<int64_t>(
      command, "--upload-limit", [&](int64_t mib) { service.upload_limit = mib << 20; },
      absl::StrCat("Keep this many MiB of uploads [", service.upload_limit >> 20, "]"));
  AddNumber<int64_t>(
      command, "--series-limit", [&](int64_t series) { service.series_limit = series; },
      absl::StrCat("Series that show runs in /metrics [", service.series_limit, "]"));
}

void AddServe(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("serve", "Run the gRPC service, with metrics for Prometheus");
  auto& flags = FlagsFor<ServeFlags>(command, action, Serve);
  Service::Options& service = flags.service;
  AddText(command, "--listen", flags.listen, "HOST:PORT",
          "For gRPC; port 0 takes a free one [" + flags.listen + "]");
  AddText(command, "--metrics-listen", flags.metrics_listen, "HOST:PORT",
          "For /metrics and the runs' pages [" + flags.metrics_listen + "]");
  AddText(command, "--public-url", flags.public_url, "URL",
          "Where browsers reach those pages [at that address]");
  command
      .add_option_function<std::string>(
          "--state", [&service](const std::string& path) { service.state = path; },
          "Keep runs and reports there [the last 200, in memory]")
      ->type_name("DIR")
      ->check(RefuseEmpty);
  AddTexts(
      command, "--main-branch",
      [&service](const auto& names) { service.policy.main_branches = names; }, "NAME",
      "A branch whose suites feed trends and alerts [main, master]");
  AddNumber<double>(
      command, "--drain", [&flags](double seconds) { flags.drain_seconds = seconds; },
      absl::StrCat("How long a run may go on after SIGTERM [", flags.drain_seconds, "]"));
  AddAccess(command, flags);
  AddLimits(command, service);
  fleet::Fleet::Options& fleet = service.fleet;
  AddQueue(command, fleet.queue, "Hand runs to agents through this NATS [they run here]");
  AddNumber<double>(
      command, "--lease", [&fleet](double seconds) { fleet.lease = RunQueue::Seconds(seconds); },
      absl::StrCat("A run goes to another agent when its own is silent for so long [",
                   fleet.lease.count(), "]"));
  AddNumber<double>(
      command, "--agent-wait",
      [&fleet](double seconds) { fleet.agent_wait = RunQueue::Seconds(seconds); },
      absl::StrCat("How long a run waits for an agent that may be starting [",
                   fleet.agent_wait.count(), "]"));
}

void AddToken(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("token", "Print the token that your server on this machine has drawn");
  auto& flags = FlagsFor<TokenFlags>(command, action, PrintToken);
  AddText(command, "--server", flags.server, "HOST:PORT", "Its API [" + flags.server + "]");
  command.add_flag("--link", flags.link, "Print a link that lets a browser in");
}

void AddAgent(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("agent", "Run comparisons for a service that has a fleet");
  auto& flags = FlagsFor<AgentFlags>(command, action, RunAgent);
  fleet::Agent::Options& agent = flags.agent;
  AddText(command, "--name", agent.name, "NAME", "Unique in the fleet [the machine's]");
  AddText(command, "--kind", agent.kind, "NAME",
          "What --host-kind asks for [its GPU's name, or cpu]");
  AddNumber<int>(
      command, "--slots", [&agent](int slots) { agent.slots = slots; },
      "Runs at a time [one for each GPU, or 1]");
  AddNumber<int64_t>(
      command, "--memory-limit",
      [&agent](int64_t mib) { agent.slot.host.memory_bytes = mib << 20; },
      "MiB for one run [the machine's, over its slots]");
  command
      .add_option_function<std::string>(
          "--cache", [&agent](const std::string& path) { agent.cache = path; },
          "Keep uploads there [until the agent ends]")
      ->type_name("DIR")
      ->check(RefuseEmpty);
  AddNumber<int64_t>(
      command, "--upload-limit", [&agent](int64_t mib) { agent.cache_bytes = mib << 20; },
      absl::StrCat("Keep this many MiB of them [", agent.cache_bytes >> 20, "]"));
  AddFolders(command, "--data-root", agent.data_roots,
             "As for serve: such files do not travel [none]");
  AddFolders(command, "--library-root", agent.slot.library_roots, "Likewise [none]");
  AddTexts(
      command, "--inject", [&agent](const auto& faults) { agent.slot.inject = faults; }, "FAULT",
      "Plant a fault in every run, to see this host singled out");
  AddNumber<double>(
      command, "--drain", [&flags](double seconds) { flags.drain_seconds = seconds; },
      absl::StrCat("How long its runs may go on after SIGTERM [", flags.drain_seconds, "]"));
  AddQueue(command, agent.queue, "The NATS of the service")->required();
}

void AddHosts(CLI::App& app, Action& action) {
  CLI::App& hosts = *app.add_subcommand("hosts", "List, drain or resume the hosts of a fleet");
  hosts.require_subcommand(1);
  for (const auto& [name, help, run] :
       {std::tuple("list", "Their kinds, backends and states", &ListHosts),
        std::tuple("drain", "Give a host only the runs that name it", &DrainHost),
        std::tuple("resume", "Give it runs again, and clear it of suspicion", &ResumeHost)}) {
    CLI::App& command = *hosts.add_subcommand(name, help);
    auto& flags = FlagsFor<HostsFlags>(command, action, run);
    if (run != ListHosts)
      AddText(command, "host", flags.name, "NAME", "As `hosts list` shows it")->required();
    AddServer(command, flags.server);
  }
}

void AddListings(CLI::App& app, Action& action) {
  CLI::App& backends =
      *app.add_subcommand("backends", "List the backends, their keys, and whether they can run");
  AddServer(backends, FlagsFor<Endpoint>(backends, action, ListBackends));

  struct ModelsFlags {
    Endpoint server;
    std::string name;
  };
  CLI::App& models = *app.add_subcommand("models", "List the models, or the layers of one");
  auto& flags = FlagsFor<ModelsFlags>(models, action, [](const ModelsFlags& given) {
    return ListModels(given.server, given.name);
  });
  AddText(models, "name", flags.name, "NAME|FILE", "List this model's layers");
  AddServer(models, flags.server);
}

void AddPack(CLI::App& app, Action& action) {
  CLI::App& command =
      *app.add_subcommand("pack", "Make a .rec and its .idx from JPEG and PNG files");
  command.footer(
      "Examples:\n  zooparity pack photos/ photos.rec\n  zooparity pack train.lst train.rec --root "
      "images/");
  auto& options = FlagsFor<PackOptions>(command, action, PackImages);
  const auto add_path = [&](const std::string& flag, std::filesystem::path& path,
                            const std::string& help) {
    return command
        .add_option_function<std::string>(
            flag, [&path](const std::string& text) { path = text; }, help)
        ->type_name("PATH");
  };
  add_path("source", options.source, "A folder of images or of class folders, or a .lst")
      ->required();
  add_path("output", options.output, "The .rec to write")->required();
  add_path("--root", options.root, "Where a .lst's paths start [the .lst's folder]");
  command.add_flag("--labels-from-names", options.labels_from_names,
                   "A folder's name is its label, not its place in sorted order");
  command.add_flag("--skip-unreadable", options.skip_unreadable,
                   "Leave out a missing or damaged image, and go on");
  command.add_flag("--overwrite", options.overwrite, "Replace an output that has other contents");
}

void AddRuns(CLI::App& app, Action& action) {
  CLI::App& runs =
      *app.add_subcommand("runs", "List, show, watch, cancel or compare the runs of a service");
  runs.require_subcommand(1);
  CLI::App& list = *runs.add_subcommand("list", "The latest runs");
  auto& listed = FlagsFor<ListRunsFlags>(list, action, ListRuns);
  AddNumber<int>(
      list, "--limit", [&listed](int limit) { listed.limit = limit; }, "How many [20]");
  AddText(list, "--model", *listed.filter.mutable_model(), "NAME",
          "Only those of this model, or of a file of this name");
  AddChoice(list, "--verdict", *listed.filter.mutable_verdict(),
            {"pass", "over-budget", "fail", "inconclusive", "refused", "cancelled"},
            "pass, over-budget, fail, inconclusive, refused or cancelled");
  AddChoice(list, "--gate", listed.gate,
            {"passed", "tolerated", "over-budget", "failed", "no-verdict"},
            "passed, tolerated, over-budget, failed or no-verdict");
  AddText(list, "--suite", *listed.filter.mutable_suite(), "NAME", "Only those of this suite");
  AddLabels(list, listed.labels, "Only those with this label; may be repeated");
  AddServer(list, listed.server);

  CLI::App& diff = *runs.add_subcommand("diff", "What changed from one run to another");
  auto& pair = FlagsFor<DiffRunsFlags>(diff, action, DiffRuns);
  AddText(diff, "from", pair.before, "ID|FILE", "A run, or a report that --json wrote")->required();
  AddText(diff, "to", pair.after, "ID|FILE", "Another")->required();
  AddServer(diff, pair.server);

  for (const auto& [name, help, run] :
       {std::tuple("show", "Print a run's result, and exit as compare would", &ShowRun),
        std::tuple("watch", "Wait for a run to end, then show it", &WatchRun),
        std::tuple("cancel", "Stop a run", &CancelRun)}) {
    CLI::App& command = *runs.add_subcommand(name, help);
    auto& flags = FlagsFor<RunsFlags>(command, action, run);
    AddText(command, "run", flags.run_id, "ID", "As `runs list` shows it")->required();
    if (run != CancelRun) AddOutputs(command, flags.outputs);
    AddServer(command, flags.server);
  }
}

Exit Complain(const absl::Status& error) {
  WarnOf(error);
  return ExitOf(error);
}

Exit RunCommand(int argc, char** argv) {
  CLI::App app(
      "Tells rounding from a bug when a CPU and a GPU disagree, and names the side, layer and "
      "phase.",
      "zooparity");
  app.set_version_flag("--version", std::string("zooparity ") + ProjectVersion());
  app.require_subcommand(0, 1);
  Action action;
  for (const auto add : {AddCompare, AddSuites, AddReplay, AddSweep, AddSelfTest, AddServe,
                         AddToken, AddAgent, AddHosts, AddListings, AddPack, AddRuns})
    add(app, action);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return Exit::kPass;
  } catch (const CLI::ParseError& error) {
    return Complain(absl::InvalidArgumentError(std::string(error.what()) + " (see --help)"));
  }
  if (!action) {
    std::cerr << app.help();
    return Exit::kBadInput;
  }

  // gRPC logs, at length, errors that it also returns.
  if (Environment("GRPC_VERBOSITY").empty())
    gpr_set_log_function([](gpr_log_func_args* /*entry*/) {});
  const absl::StatusOr<Exit> exit = action();
  return exit.ok() ? *exit : Complain(exit.status());
}

Exit Main(int argc, char** argv) {
  StandardOutput output;
  const Exit exit = RunCommand(argc, argv);
  // A fault stays a fault, even if its report is lost.
  return output.Finish() || exit != Exit::kPass ? exit : Exit::kNoVerdict;
}

}  // namespace
}  // namespace zooparity::cli

int main(int argc, char** argv) {
  try {
    return static_cast<int>(zooparity::cli::Main(argc, argv));
  } catch (const std::exception& error) {
    return static_cast<int>(zooparity::cli::Complain(absl::InternalError(error.what())));
  }
}
