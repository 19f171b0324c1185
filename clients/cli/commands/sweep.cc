#include "server/workflows/sweep/sweep.h"

#include <iostream>
#include <optional>

#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/client_runner.h"
#include "clients/cli/flags/shared_flags.h"
#include "clients/cli/terminal/progress_line.h"
#include "core/base/status_macros.h"
#include "server/reports/text/sweep_text.h"

namespace zooparity::cli {
namespace {

constexpr const char* kFooter =
    R"(Examples:
  zooparity sweep --model resnet50 --batch 2
  zooparity sweep --model net.onnx --backend onednn:isa=avx2,threads=1 --all
  zooparity sweep --random --seed 1 --seconds 600
Exit codes: 0 pass, 1 a bug was found, 2 bad request or input, 3 no verdict.)";

struct SweepFlags : SweepRequest {
  bool in_full = false;
  Endpoint server;
  Outputs outputs = {.reproducers = kDefaultReproducers};
};

absl::StatusOr<Exit> RunSweep(const SweepFlags& flags) {
  flags.outputs.Sparing(InputsOf(flags.request)).RemoveEarlierReports();
  RETURN_IF_ERROR(flags.outputs.Check(InputsOf(flags.request)));
  // It connects before the model is read, which may start threads.
  ASSIGN_OR_RETURN(ClientRunner runner,
                   ClientRunner::Connect(flags.server, {.shows_progress = false}));
  ASSIGN_OR_RETURN(const v1::ListBackendsResponse installed, runner.client().ListBackends());
  ASSIGN_OR_RETURN(const SweepPlan plan, PlanSweep(flags, installed, Files()));

  std::optional<ProgressLine> line(std::in_place);
  const auto on_bug = [&](const v1::Report& report, v1::Bug& bug) {
    line.emplace();
    bug.set_reproducer(flags.outputs.SaveReproducer(runner.client(), report, bug.finding()));
    // It is shown at once, since a long hunt is often ended by hand.
    std::cerr << "zooparity: found " << DescribeBug(bug);
  };
  const auto on_progress = [&](const v1::Progress& progress) { line->Show(progress); };
  ASSIGN_OR_RETURN(const v1::SweepReport report, Sweep(runner, plan, {on_bug, on_progress}));
  line.reset();

  flags.outputs.Console() << Summarize(report, flags.in_full);
  return ExitOf(report.verdict(), flags.outputs.WriteJson(report));
}

}  // namespace

void AddSweep(Command program) {
  const Command command = program.Add(
      "sweep",
      "Audit every implementation that a library has, on a model's operations or on drawn ones",
      kFooter);
  auto& flags = command.Runs<SweepFlags>(RunSweep);
  v1::Comparison& request = flags.request;
  command.Switch("--random", flags.random, "Draw layers of awkward shapes, in place of a model");
  for (const char* name : {"model", "batch", "image-size", "classes", "mode"})
    command.Field(name, request).Excludes("--random");
  command.Field("backend", request,
                "May be repeated. A key that it sets is not swept [each library that runs]");
  command.Field("seed", request, "Drives the inputs and the drawn layers [drawn]");
  command.Seconds(
      "--seconds", [&flags](double seconds) { flags.seconds = seconds; },
      "Start nothing new after so long [with --random, 60]");
  command
      .Count(
          "--layers", [&flags](int layers) { flags.layers = layers; },
          "Draw so many, however long that takes")
      .Needs("--random");
  command.Field("repeat", request, "Runs in each trial [2]");
  command.Field("stress", request);
  command.Field("timeout", request,
                "Seconds until a kernel counts as hung [300; with --random 5, or 30 on cuDNN]");
  command.BeginGroup("Reports");
  command.Switch("--all", flags.in_full, "Print each trial; with --random, each implementation");
  command.Text("--json", flags.outputs.json, "FILE",
               "Write the whole report there; - is standard output");
  command.Text("--reproducers", flags.outputs.reproducers, "DIR",
               "Save each bug there [" + flags.outputs.reproducers + "]");
  AddServerFlags(command, flags.server);
}

}  // namespace zooparity::cli
