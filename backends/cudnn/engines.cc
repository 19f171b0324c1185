#include "backends/cudnn/engines.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"

namespace zooparity::cudnn {
namespace {

using Note = cudnnBackendNumericalNote_t;

struct Engine {
  int64_t number;
  std::set<Note> notes;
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

bool IsAllowed(const Engine& engine, const Settings& settings) {
  // These two go below TF32, which no setting asks for.
  if (engine.notes.contains(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
      engine.notes.contains(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)) {
    return false;
  }
  if (engine.notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) && !settings.tf32) return false;
  return !(engine.notes.contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && settings.deterministic);
}

std::string NameOf(const Engine& engine) {
  std::string name = absl::StrCat("cudnn:engine", engine.number);
  for (const auto& [note, word] :
       {std::pair(CUDNN_NUMERICAL_NOTE_TENSOR_CORE, "tensor_core"),
        std::pair(CUDNN_NUMERICAL_NOTE_WINOGRAD, "winograd"),
        std::pair(CUDNN_NUMERICAL_NOTE_FFT, "fft"),
        std::pair(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, "nondeterministic")}) {
    if (engine.notes.contains(note)) absl::StrAppend(&name, ":", word);
  }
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

absl::StatusOr<EnginePlan> PlanFor(const Gpu& gpu, const GraphObject& configuration,
                                   const Engine& engine) {
  ASSIGN_OR_RETURN(const GraphObject plan,
                   GraphObject(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                       .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, gpu.cudnn())
                       .SetObject(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                       .Finalize());
  ASSIGN_OR_RETURN(const int64_t workspace_bytes,
                   plan.GetNumber(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  const bool tensor_cores = engine.notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  return EnginePlan{plan, NameOf(engine), tensor_cores ? v1::PRECISION_TF32 : v1::PRECISION_FP32,
                    workspace_bytes};
}

}  // namespace

absl::StatusOr<EnginePlan> ChooseEngine(const Gpu& gpu, const GraphObject& operation) {
  ASSIGN_OR_RETURN(const GraphObject graph,
                   GraphObject(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                       .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, gpu.cudnn())
                       .SetObject(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
                       .Finalize());
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    ASSIGN_OR_RETURN(const std::vector<GraphObject> configurations, Suggestions(graph, mode));
    for (const GraphObject& configuration : configurations) {
      ASSIGN_OR_RETURN(const Engine engine, EngineOf(configuration));
      if (!IsAllowed(engine, gpu.settings())) continue;
      // The heuristics also suggest engines that turn the problem down on a closer look.
      absl::StatusOr<EnginePlan> plan = PlanFor(gpu, configuration, engine);
      if (!absl::IsUnimplemented(plan.status())) return plan;
    }
  }
  return absl::UnimplementedError(
      "cuDNN has no engine for this convolution that the side's options allow");
}

}  // namespace zooparity::cudnn
