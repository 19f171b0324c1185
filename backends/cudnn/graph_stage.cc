#include "backends/cudnn/graph_stage.h"

#include <vector>

#include "absl/strings/str_cat.h"

namespace zooparity::cudnn {

absl::StatusOr<EnginePlan> EngineAsAsked(KernelBuilder& kernel, const OperationGraph& graph,
                                         const Slides& window, DataType type,
                                         const std::string& suffix) {
  ASSIGN_OR_RETURN(const GraphObject finished, graph.Finalize(kernel.gpu().cudnn()));
  const Engines engines(kernel.gpu(), graph, finished, window, type);
  const Problem& problem = kernel.problem();
  if (problem.list_offers) {
    ASSIGN_OR_RETURN(const std::vector<EnginePlan> plans, engines.Usable());
    for (const EnginePlan& plan : plans) kernel.Offer(plan.name + suffix);
  }
  // The heuristics set knobs too, and a fault may need those.
  absl::StatusOr<EnginePlan> chosen = engines.Choose();
  if (problem.implementation.empty() ||
      (chosen.ok() && chosen->name + suffix == problem.implementation))
    return chosen;
  ASSIGN_OR_RETURN(EnginePlan plan, engines.Named(problem.implementation));
  if (plan.name + suffix == problem.implementation) return plan;
  return absl::UnimplementedError("it does not offer " + problem.implementation +
                                  " for this operation");
}

void ThenExecute(KernelBuilder& kernel, const OperationGraph& graph, const EnginePlan& engine,
                 const std::string& suffix) {
  kernel.Name(engine.name + suffix, engine.factors, engine.algorithm);
  const Memory workspace = kernel.Workspace(engine.workspace_bytes);
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return graph.Execute(cudnn, engine.plan, buffers, workspace(buffers));
  });
}

absl::Status ThenExecuteShared(KernelBuilder& kernel, const OperationGraph& graph,
                               const std::string& suffix) {
  // A worker outlives its runs, and each plan holds its code on the GPU.
  constexpr size_t kMostPlans = 256;
  const Problem& problem = kernel.problem();
  std::string key = absl::StrCat(problem.operation.opcode(), problem.implementation, "/",
                                 problem.output_shapes.size());
  for (const Problem::Operand& input : problem.inputs)
    absl::StrAppend(&key, "/", ShapeName(input.shape), TypeName(input.type));
  SharedPlans& plans = kernel.shared_plans();
  if (plans.size() == kMostPlans) plans.clear();
  if (!plans.contains(key) || problem.list_offers) {
    ASSIGN_OR_RETURN(const EnginePlan engine,
                     EngineAsAsked(kernel, graph, {}, problem.inputs[0].type, suffix));
    plans.insert_or_assign(key, engine);
  }
  ThenExecute(kernel, graph, plans.at(key), suffix);
  return absl::OkStatus();
}

}  // namespace zooparity::cudnn
