#ifndef ZOOPARITY_BACKENDS_CUDNN_ATTENTION_GRAPH_H_
#define ZOOPARITY_BACKENDS_CUDNN_ATTENTION_GRAPH_H_

#include <map>

#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/operation_graph.h"
#include "core/program/operations.h"

// cuDNN recognises attention by the pattern of its operations, and runs that as flash attention.

namespace zooparity::cudnn {

// Row-major, and all of four axes.
using AttentionOperands = std::map<Role, Memory>;

absl::StatusOr<OperationGraph> AttentionGraph(const AttentionOperands& operands, float scale);
// It asks the kernel for scratch.
absl::StatusOr<OperationGraph> AttentionBackwardGraph(KernelBuilder& kernel,
                                                      const AttentionOperands& operands,
                                                      float scale);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_ATTENTION_GRAPH_H_
