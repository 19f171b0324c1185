#ifndef ZOOPARITY_BACKENDS_CUDNN_GRAPH_STAGE_H_
#define ZOOPARITY_BACKENDS_CUDNN_GRAPH_STAGE_H_

#include <string>

#include "backends/cudnn/engines.h"
#include "backends/cudnn/kernel_builder.h"

// An operation graph as a stage of a kernel. `suffix` ends the implementation's name.

namespace zooparity::cudnn {

// The engine that the problem names, or else the side's choice. It lists the others if asked to.
absl::StatusOr<EnginePlan> EngineAsAsked(KernelBuilder& kernel, const OperationGraph& graph,
                                         const Slides& window, DataType type,
                                         const std::string& suffix);

void ThenExecute(KernelBuilder& kernel, const OperationGraph& graph, const EnginePlan& engine,
                 const std::string& suffix);

// Both, for a graph that follows from the problem's opcode, shapes and types alone. cuDNN compiles
// the engines for norms and attention, so equal layers share one. Adds no stage if it fails.
absl::Status ThenExecuteShared(KernelBuilder& kernel, const OperationGraph& graph,
                               const std::string& suffix);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_GRAPH_STAGE_H_
