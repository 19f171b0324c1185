#include <iostream>
#include <map>
#include <optional>

#include "clients/cli/commands/commands.h"
#include "clients/cli/connection/session.h"
#include "clients/cli/connection/uploads.h"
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

struct SweepFlags {
  v1::SweepRequest request;
  std::vector<std::string> kinds;
  bool in_full = false;
  Endpoint server;
  Outputs outputs = {.reproducers = kDefaultReproducers};
};

absl::StatusOr<Exit> RunSweep(const SweepFlags& flags) {
  v1::SweepRequest request = flags.request;
  request.mutable_kinds()->Assign(flags.kinds.begin(), flags.kinds.end());
  const std::vector<std::string> inputs = InputsOf(request.comparison());
  flags.outputs.Sparing(inputs).RemoveEarlierReports();
  RETURN_IF_ERROR(flags.outputs.Check(inputs));
  RETURN_IF_ERROR(CheckText(request.comparison()));
  ASSIGN_OR_RETURN(const Session session, Session::Connect(flags.server));
  const Client& client = session.client();
  if (Uploaded uploaded; session.is_remote() && !request.random()) {
    // The model alone, since a sweep's sides would not pass for those of a comparison.
    v1::Comparison model;
    model.set_model(request.comparison().model());
    RETURN_IF_ERROR(UploadFiles(client, model, uploaded));
    *request.mutable_comparison()->mutable_uploads() = model.uploads();
    uploaded.Announce();
  }

  std::optional<ProgressLine> line(std::in_place);
  // By the id of the bug's run.
  std::map<std::string, std::string> reproducers;
  const auto on_event = [&](const v1::SweepEvent& event) {
    if (!event.has_bug()) return line->Show(event.progress());
    line.emplace();
    v1::Bug bug = event.bug();
    bug.set_reproducer(reproducers[bug.run_id()] =
                           flags.outputs.SaveReproducer(client, bug.run_id(), bug.finding()));
    // It is shown at once, since a long hunt is often ended by hand.
    std::cerr << "zooparity: found " << DescribeBug(bug);
  };
  session.Begin();
  absl::StatusOr<v1::SweepReport> swept = client.Sweep(request, session.stop(), on_event);
  line.reset();
  if (session.is_stopped()) return absl::AbortedError(kCommandStopped);
  if (!swept.ok() && !reproducers.empty() && !WarnOf(swept.status())) return Exit::kFault;
  ASSIGN_OR_RETURN(v1::SweepReport report, std::move(swept));
  for (v1::Bug& bug : *report.mutable_bugs()) bug.set_reproducer(reproducers[bug.run_id()]);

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
  v1::Comparison& request = *flags.request.mutable_comparison();
  command.Switch(
      "--random", [&flags] { flags.request.set_random(true); },
      "Draw layers of awkward shapes, in place of a model");
  for (const char* name : {"model", "batch", "image-size", "classes", "mode"})
    command.Field(name, request).Excludes("--random");
  command.Field("backend", request,
                "May be repeated. A key that it sets is not swept [each library that runs]");
  command.Field("seed", request, "Drives the inputs and the drawn layers [drawn]");
  command.Seconds(
      "--seconds", [&flags](double seconds) { flags.request.set_seconds(seconds); },
      "Start nothing new after so long [with --random, 60]");
  command
      .Count(
          "--layers", [&flags](int layers) { flags.request.set_layers(layers); },
          "Draw so many, however long that takes")
      .Needs("--random");
  command
      .List("--kind", flags.kinds, "KIND",
            "Draw only convolution, pooling, norm, attention or 3d; may be repeated [all layers]")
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
