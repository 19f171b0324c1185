#include <iostream>
#include <optional>
#include <utility>

#include "clients/cli/commands/commands.h"
#include "clients/cli/outputs/outcome.h"
#include "clients/cli/outputs/output_file.h"
#include "clients/cli/terminal/progress_line.h"
#include "clients/cli/connection/client_runner.h"
#include "server/workflows/sweep/sides.h"
#include "server/workflows/sweep/sweep.h"
#include "server/reports/text/sweep_text.h"
#include "core/base/json.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/engine/request/workload.h"

namespace zooparity::cli {
namespace {

constexpr int kDefaultRepeats = 2;
constexpr double kDefaultSeconds = 60;
// A drawn operation takes a fraction of a second, and a hunt may meet many that hang.
constexpr double kTimeoutOfDrawnLayers = 5;
// It compiles some engines when they are listed, for seconds each.
constexpr double kTimeoutWithCudnn = 30;

absl::StatusOr<SweepPlan> PlanWork(const SweepFlags& flags,
                                   const std::vector<std::string>& backends) {
  v1::Comparison request = flags.request;
  if (flags.random == !request.model().empty()) return Refusal("give either --model or --random");
  request.clear_backends();
  if (!request.has_repeat()) request.set_repeat(kDefaultRepeats);
  if (!request.has_timeout() && flags.random) {
    const bool has_cudnn = std::ranges::any_of(
        backends, [](const std::string& side) { return side.starts_with("cudnn"); });
    request.set_timeout(has_cudnn ? kTimeoutWithCudnn : kTimeoutOfDrawnLayers);
  }
  SweepPlan plan{
      .request = WithDefaults(request), .seconds = flags.seconds, .layers = flags.layers};
  if (flags.random) {
    if (!plan.seconds && !plan.layers) plan.seconds = kDefaultSeconds;
    return plan;
  }
  RETURN_IF_ERROR(CheckRanges(plan.request));
  request.set_seed(plan.request.seed());
  ASSIGN_OR_RETURN(LoadedModel model, LoadModel(request, Files()));
  plan.request = model.request;
  plan.model = std::move(model.graph);
  return plan;
}

std::vector<std::string> LibrariesThatRun(const v1::ListBackendsResponse& installed) {
  std::vector<std::string> names;
  for (const v1::BackendInfo& backend : installed.backends()) {
    if (backend.available() && backend.name() != "reference") names.push_back(backend.name());
  }
  return names;
}

}  // namespace

absl::StatusOr<Exit> RunSweep(const SweepFlags& flags) {
  RETURN_IF_ERROR(flags.outputs.Check());
  // Before the model is read, which may start threads.
  ASSIGN_OR_RETURN(const Runner runner, Runner::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::ListBackendsResponse installed, runner.client().ListBackends());
  std::vector<std::string> backends(flags.request.backends().begin(),
                                    flags.request.backends().end());
  if (backends.empty()) backends = LibrariesThatRun(installed);
  ASSIGN_OR_RETURN(SweepPlan plan, PlanWork(flags, backends));
  for (const std::string& text : backends) {
    ASSIGN_OR_RETURN(plan.backends.emplace_back(), SidesToSweep(text, installed));
  }

  std::optional<ProgressLine> line(std::in_place);
  const SweepHooks hooks{
      .run =
          [&](const v1::Comparison& request) {
            return ReportOf(runner.client(), runner.Run(request, {.shows_progress = false}));
          },
      .on_bug =
          [&](const v1::Report& report, v1::Bug& bug) {
            line.emplace();
            bug.set_reproducer(
                flags.outputs.SaveReproducer(runner.client(), report, bug.finding()));
            // At once, since a long hunt is often ended by hand.
            std::cerr << "zooparity: found " << DescribeBug(bug);
          },
      .on_progress = [&](const v1::Progress& progress) { line->Show(progress); }};
  ASSIGN_OR_RETURN(const v1::SweepReport report, Sweep(plan, hooks));
  line.reset();

  flags.outputs.Console() << Summarize(report, flags.in_full);
  const bool delivered =
      flags.outputs.json.empty() || WarnOf(WriteOutput(flags.outputs.json, ToJson(report)));
  if (report.verdict() == v1::VERDICT_FAIL) return Exit::kFault;
  return report.verdict() == v1::VERDICT_PASS && delivered ? Exit::kPass : Exit::kNoVerdict;
}

}  // namespace zooparity::cli
