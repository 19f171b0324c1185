#include "server/engine/plan/job.h"

#include <algorithm>
#include <future>
#include <map>
#include <memory>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/faults/fault_request.h"
#include "core/base/status_macros.h"
#include "core/program/fusion.h"
#include "core/program/mixed_precision.h"
#include "core/recording/naming.h"
#include "models/graph/attention_fusion.h"
#include "models/graph/compile.h"
#include "server/engine/plan/artifact_paths.h"
#include "server/engine/plan/explanation.h"
#include "server/engine/plan/replay.h"
#include "server/engine/plan/traces.h"
#include "server/engine/plan/windows.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// Audits and divergences: about 250 MB of report.
constexpr int64_t kMostReportEntries = 2'000'000;

absl::Status CheckReportSize(const Job& job) {
  int64_t computed = 1;
  for (const Job::Side& side : job.sides)
    computed = std::max(
        computed, std::ranges::count(side.program.tensors(), ORIGIN_COMPUTED, &Tensor::origin));
  const int64_t most_steps = kMostReportEntries / (computed * (2 * std::ssize(job.sides) - 1));
  if (job.request.steps() <= most_steps) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("--steps can be at most ", most_steps,
                                                 " for this model and these sides: a report holds ",
                                                 kMostReportEntries, " audits and divergences"));
}

absl::Status PlantFaults(Job& job) {
  std::vector<const Program*> programs;
  programs.reserve(job.sides.size());
  for (const Job::Side& side : job.sides) programs.push_back(&side.program);
  for (const std::string& text : job.request.inject()) {
    ASSIGN_OR_RETURN(const PlantedFault planted, ParseFault(text, programs, job.request));
    const Program& program = *programs[planted.side];
    const wire::Fault& fault = job.sides[planted.side].faults.emplace_back(planted.fault);
    v1::Injection& injection = job.injections.emplace_back();
    injection.set_kind(fault.kind());
    injection.set_side(planted.side);
    NameTensor(program.tensors(program.operations(fault.operation()).outputs(fault.output())),
               injection);
  }
  return absl::OkStatus();
}

// For a job that has its sides.
absl::StatusOr<Job> Complete(Job job) {
  if (std::ranges::any_of(job.sides,
                          [](const Job::Side& side) { return side.spec.library.has_value(); })) {
    for (Job::Side& side : job.sides) side.spec.identifies_library = true;
  }
  RETURN_IF_ERROR(PlantFaults(job));
  RETURN_IF_ERROR(CheckReportSize(job));
  RETURN_IF_ERROR(PlanArtifacts(job));
  RETURN_IF_ERROR(PlanWindows(job));
  return job;
}

absl::StatusOr<Job> PlanSides(Job job, const Traces& traces, Catalog& catalog) {
  // Each has megabytes of JSON to parse.
  std::map<int, std::future<absl::StatusOr<Job::Side>>> traced;
  for (const auto& [side, trace] : traces)
    traced[side] = std::async(std::launch::async, PlanTracedSide, trace);
  for (int side = 0; side < job.request.backends_size(); ++side) {
    if (traced.contains(side)) {
      ASSIGN_OR_RETURN(job.sides.emplace_back(), traced.at(side).get());
    } else {
      ASSIGN_OR_RETURN(const SideSpec spec, catalog.ParseSide(job.request.backends(side)));
      ASSIGN_OR_RETURN(job.sides.emplace_back(), PlanSide(job, spec));
    }
  }
  if (job.request.explain()) RETURN_IF_ERROR(PlanExplanation(catalog, job));
  return Complete(std::move(job));
}

}  // namespace

absl::StatusOr<Program> CompileFor(const SideSpec& side, const Graph& graph,
                                   const v1::Comparison& request) {
  StepOptions options{request.mode(), request.lr(), request.momentum(), request.weight_decay()};
  if (request.optimizer() == "adam") options.optimizer = Optimizer::kAdam;
  if (request.optimizer() == "adamw") options.optimizer = Optimizer::kAdamW;
  const auto option = [&](const char* key) {
    return side.options.contains(key) ? side.options.at(key) : "";
  };
  const std::string dtype = option("dtype");
  const bool fuses = option("fuse") == "on";
  ASSIGN_OR_RETURN(
      Program step,
      CompileStep(fuses ? WithAttentionFused(graph, options.mode) : graph, options, side.type));
  if (fuses) step = Fused(std::move(step));
  if (const std::optional<DataType> narrow = FormatNamed(dtype); narrow && IsNarrow(*narrow)) {
    return InMixedPrecision(std::move(step), *narrow,
                            NeedsLossScaling(*narrow) ? std::stod(option("loss_scale")) : 1);
  }
  return step;
}

absl::StatusOr<Job::Side> PlanSide(const Job& job, const SideSpec& spec) {
  ASSIGN_OR_RETURN(Program program, CompileFor(spec, job.graph, job.request));
  return Job::Side{spec, std::move(program)};
}

absl::StatusOr<Job> PlanJobForGraph(const v1::Comparison& request, Graph graph, Catalog& catalog) {
  return PlanSides({.request = request, .graph = std::move(graph)}, {}, catalog);
}

absl::StatusOr<Job> PlanJob(v1::Comparison request, Catalog& catalog, const Files& files) {
  ASSIGN_OR_RETURN(const Traces traces, OpenTraces(request, files));
  if (!traces.empty()) {
    ASSIGN_OR_RETURN(request, WithWorkOf(traces, request));
  }
  const v1::Comparison full = WithDefaults(request);
  RETURN_IF_ERROR(CheckRanges(full));
  if (HasOnlyTraces(full)) return PlanSides({full}, traces, catalog);
  if (IsOneOperation(full)) {
    Job job{full};
    RETURN_IF_ERROR(PlanReplay(catalog, files, job));
    return Complete(std::move(job));
  }
  request.set_seed(full.seed());
  ASSIGN_OR_RETURN(const LoadedModel model, LoadModel(request, files));
  ASSIGN_OR_RETURN(Job job,
                   PlanSides({.request = model.request, .graph = model.graph}, traces, catalog));
  job.notes = model.notes;
  ASSIGN_OR_RETURN(job.fill_batch, OpenBatches(model, files, job.notes));
  return job;
}

}  // namespace zooparity
