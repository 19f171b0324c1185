#include "backends/cudnn/engines.h"

#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "models/graph/program.h"

namespace zooparity::cudnn {
namespace {

using Note = cudnnBackendNumericalNote_t;

constexpr std::string_view kPrefix = "cudnn:engine";

struct Engine {
  int64_t number;
  std::set<Note> notes;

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
  if (engine.notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) && !settings.tf32 && !Has16Bits(type))
    return false;
  return !(engine.notes.contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC) && settings.deterministic);
}

// cuDNN's Winograd weight gradient carries no note. What gives it away is its workspace, which
// holds both images in tiles of 6x6 for each 4x4 pixels. Taking another engine for it by mistake
// only blunts that engine's bound.
bool LooksLikeWinograd(const Engine& engine, const Geometry& geometry, int64_t workspace_bytes) {
  const auto& [rows, columns] = geometry.window;
  const int64_t image_bytes =
      geometry.y.n * geometry.y.pixels() * (geometry.x.c + geometry.y.c) * SizeOf(geometry.type);
  return geometry.is_weight_gradient && !engine.notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE) &&
         rows.stride * columns.stride == 1 && !geometry.window.is_dilated() &&
         rows.size == columns.size && (rows.size == 3 || rows.size == 5) &&
         workspace_bytes >= 2 * image_bytes;
}

EnginePlan Characterize(const GraphObject& plan, const Engine& engine, const Geometry& geometry,
                        int64_t workspace_bytes) {
  EnginePlan result{plan, std::string(kPrefix) + std::to_string(engine.number), v1::PRECISION_FP32,
                    ALGORITHM_DIRECT, workspace_bytes};
  if (engine.notes.contains(CUDNN_NUMERICAL_NOTE_TENSOR_CORE)) {
    result.name += ":tensor_core";
    result.precision = v1::PRECISION_TF32;
  }
  if (engine.IsFft()) {
    result.name += ":fft";
    result.algorithm = ALGORITHM_FFT;
  } else if (engine.IsWinograd() || LooksLikeWinograd(engine, geometry, workspace_bytes)) {
    result.name += engine.IsWinograd() ? ":winograd" : ":presumed_winograd";
    result.algorithm = ALGORITHM_WINOGRAD;
  }
  if (engine.notes.contains(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC))
    result.name += ":nondeterministic";
  return result;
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

absl::StatusOr<EnginePlan> PlanFor(const Gpu& gpu, const GraphObject& configuration,
                                   const Engine& engine, const Geometry& geometry) {
  ASSIGN_OR_RETURN(const GraphObject plan,
                   GraphObject(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                       .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, gpu.cudnn())
                       .SetObject(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                       .Finalize());
  ASSIGN_OR_RETURN(const int64_t workspace_bytes,
                   plan.GetNumber(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  EnginePlan result = Characterize(plan, engine, geometry, workspace_bytes);
  if (result.algorithm == ALGORITHM_WINOGRAD && geometry.window.taps() > 9) {
    return absl::UnimplementedError(
        "Winograd's tiles for larger windows lose too many bits to be audited");
  }
  return result;
}

}  // namespace

absl::StatusOr<EnginePlan> Engines::FirstThatWorks(
    const absl::StatusOr<std::vector<GraphObject>>& configurations, std::string_view wanted) const {
  RETURN_IF_ERROR(configurations.status());
  for (const GraphObject& configuration : *configurations) {
    ASSIGN_OR_RETURN(const Engine engine, EngineOf(configuration));
    if (!IsAllowed(engine, gpu_.settings(), geometry_.type) || !Matches(engine, wanted)) continue;
    // An engine may still turn the problem down on a closer look.
    absl::StatusOr<EnginePlan> plan = PlanFor(gpu_, configuration, engine, geometry_);
    if (!absl::IsUnimplemented(plan.status())) return plan;
  }
  return absl::UnimplementedError(
      "cuDNN has no engine for this convolution that the side's options allow");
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
