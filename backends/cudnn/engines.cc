#include "backends/cudnn/engines.h"

#include <set>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/program/program.h"

namespace zooparity::cudnn {
namespace {

using Note = cudnnBackendNumericalNote_t;

constexpr std::string_view kPrefix = "cudnn:engine";

struct Engine {
  int64_t number;
  std::set<Note> notes;

  bool UsesTensorCores() const { return notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE); }
  bool IsFft() const { return notes.contains(CUDNN_NUMERICAL_NOTE_FFT); }

  bool IsWinograd() const {
    return notes.contains(CUDNN_NUMERICAL_NOTE_WINOGRAD) ||
           notes.contains(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4) ||
           notes.contains(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6) ||
           notes.contains(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
  }
};

absl::StatusOr<Engine> EngineOf(const GraphObject& configuration) {
  ASSIGN_OR_RETURN(
      const GraphObject engine,
      configuration.GetObject(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR));
  ASSIGN_OR_RETURN(const int64_t number, engine.GetNumber(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  ASSIGN_OR_RETURN(const std::vector<Note> notes,
                   engine.Get<Note>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    CUDNN_NUMERICAL_NOTE_TYPE_COUNT));
  return Engine{number, {notes.begin(), notes.end()}};
}

bool IsAllowed(const Engine& engine, const Settings& settings, DataType type) {
  // These two lose bits that no setting gives away.
  if (engine.notes.contains(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
      engine.notes.contains(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)) {
    return false;
  }
  if (engine.UsesTensorCores() && !settings.tf32 && !IsNarrow(type)) return false;
  return !(engine.notes.contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && settings.deterministic);
}

// The notes leave out the Winograd weight gradient, and every FFT along one axis. The names of
// their kernels give them away.
Algorithm AlgorithmOf(const absl::StatusOr<std::vector<std::string>>& kernels) {
  if (!kernels.ok()) {
    // Or the next launch would be blamed for it.
    cudaGetLastError();
    return ALGORITHM_UNSTATED;
  }
  for (const std::string& name : *kernels) {
    if (absl::StrContains(name, "winograd")) return ALGORITHM_WINOGRAD;
    if (absl::StrContains(name, "fft")) return ALGORITHM_FFT;
  }
  return ALGORITHM_DIRECT;
}

std::string NameOf(const Engine& engine, Algorithm algorithm) {
  std::string name = std::string(kPrefix) + std::to_string(engine.number);
  if (engine.UsesTensorCores()) name += ":tensor_core";
  if (algorithm == ALGORITHM_FFT) name += engine.IsFft() ? ":fft" : ":presumed_fft";
  if (algorithm == ALGORITHM_WINOGRAD)
    name += engine.IsWinograd() ? ":winograd" : ":presumed_winograd";
  if (engine.notes.contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) name += ":nondeterministic";
  return name;
}

absl::StatusOr<std::vector<GraphObject>> Suggestions(const GraphObject& graph,
                                                     cudnnBackendHeurMode_t mode) {
  ASSIGN_OR_RETURN(const GraphObject heuristics,
                   GraphObject(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                       .SetObject(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                       .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                       .Finalize());
  return heuristics.GetObjects(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

// Each engine that takes the graph, with its default knobs.
absl::StatusOr<std::vector<GraphObject>> AllEngines(const GraphObject& graph) {
  ASSIGN_OR_RETURN(const int64_t count,
                   graph.GetNumber(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT));
  std::vector<GraphObject> configurations;
  for (int64_t number = 0; number < count; ++number) {
    const absl::StatusOr<GraphObject> engine =
        GraphObject(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
            .SetObject(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
            .SetNumbers(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {number})
            .Finalize();
    if (!engine.ok()) continue;
    const absl::StatusOr<GraphObject> configuration =
        GraphObject(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
            .SetObject(CUDNN_ATTR_ENGINECFG_ENGINE, *engine)
            .Finalize();
    if (configuration.ok()) configurations.push_back(*configuration);
  }
  return configurations;
}

bool Matches(const Engine& engine, std::string_view wanted) {
  if (wanted == "fft") return engine.IsFft();
  if (wanted == "winograd") return engine.IsWinograd();
  return wanted == "auto" || wanted == absl::StrCat(engine.number);
}

absl::StatusOr<EnginePlan> PlanFor(Gpu& gpu, const OperationGraph& operations,
                                   const GraphObject& configuration, const Engine& engine) {
  ASSIGN_OR_RETURN(const GraphObject plan,
                   GraphObject(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                       .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, gpu.cudnn())
                       .SetObject(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                       .Finalize());
  ASSIGN_OR_RETURN(const int64_t workspace_bytes,
                   plan.GetNumber(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  if (workspace_bytes > gpu.workspace_limit()) {
    return absl::UnimplementedError(absl::StrCat("it needs ", (workspace_bytes >> 20) + 1,
                                                 " MiB, and the side's workspace is ",
                                                 gpu.workspace_limit() >> 20, " MiB"));
  }
  Algorithm algorithm = ALGORITHM_DIRECT;
  if (engine.IsFft()) {
    algorithm = ALGORITHM_FFT;
  } else if (engine.IsWinograd()) {
    algorithm = ALGORITHM_WINOGRAD;
  } else if (workspace_bytes > 0 && !engine.UsesTensorCores()) {
    algorithm = AlgorithmOf(operations.KernelsOf(gpu, plan, workspace_bytes));
  }
  return EnginePlan{plan, NameOf(engine, algorithm),
                    engine.UsesTensorCores() ? DATA_TYPE_TF32 : DATA_TYPE_F32, algorithm,
                    workspace_bytes};
}

// An engine may turn the problem down on a closer look, or fail to compile its kernel. Then the
// next has its turn. A lack of memory is not passed over, or the choice would depend on other
// programs.
absl::Status TurnedDown(const absl::Status& failure) {
  if (absl::IsResourceExhausted(failure)) return failure;
  // Or the next launch would be blamed for it.
  cudaGetLastError();
  return absl::UnimplementedError(failure.message());
}

}  // namespace

absl::StatusOr<EnginePlan> Engines::FirstThatWorks(
    const absl::StatusOr<std::vector<GraphObject>>& configurations, std::string_view wanted) const {
  if (!configurations.ok()) return TurnedDown(configurations.status());
  std::string first_refusal;
  for (const GraphObject& configuration : *configurations) {
    ASSIGN_OR_RETURN(const Engine engine, EngineOf(configuration));
    if (!IsAllowed(engine, gpu_.settings(), type_) || !Matches(engine, wanted)) continue;
    absl::StatusOr<EnginePlan> plan = PlanFor(gpu_, operations_, configuration, engine);
    // Its tiles for larger windows lose too many bits to be audited.
    if (plan.ok() && plan->algorithm == ALGORITHM_WINOGRAD && window_.taps() > 9) continue;
    if (plan.ok()) return plan;
    absl::Status refusal = TurnedDown(plan.status());
    if (!absl::IsUnimplemented(refusal)) return refusal;
    if (first_refusal.empty())
      first_refusal = absl::StrCat(" (engine ", engine.number, ": ", refusal.message(), ")");
  }
  return absl::UnimplementedError(
      "cuDNN has no engine for this operation that the side's options allow" + first_refusal);
}

absl::StatusOr<EnginePlan> Engines::Choose() const {
  if (const std::string& wanted = gpu_.settings().engine; wanted != "auto") {
    absl::StatusOr<EnginePlan> plan = FirstThatWorks(AllEngines(graph_), wanted);
    if (!absl::IsUnimplemented(plan.status())) return plan;
  }
  absl::StatusOr<EnginePlan> plan = FirstThatWorks(Suggestions(graph_, CUDNN_HEUR_MODE_A), "auto");
  if (!absl::IsUnimplemented(plan.status())) return plan;
  return FirstThatWorks(Suggestions(graph_, CUDNN_HEUR_MODE_FALLBACK), "auto");
}

absl::StatusOr<std::vector<EnginePlan>> Engines::Usable() const {
  ASSIGN_OR_RETURN(const std::vector<GraphObject> configurations, AllEngines(graph_));
  std::vector<EnginePlan> plans;
  for (const GraphObject& configuration : configurations) {
    absl::StatusOr<EnginePlan> plan = FirstThatWorks(std::vector{configuration}, "auto");
    if (absl::IsUnimplemented(plan.status())) continue;
    RETURN_IF_ERROR(plan.status());
    plans.push_back(*std::move(plan));
  }
  return plans;
}

absl::StatusOr<EnginePlan> Engines::Named(std::string_view name) const {
  if (name.starts_with(kPrefix)) name.remove_prefix(kPrefix.size());
  return FirstThatWorks(AllEngines(graph_), name.substr(0, name.find_first_of(":+")));
}

}  // namespace zooparity::cudnn
