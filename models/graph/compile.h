#ifndef ZOOPARITY_MODELS_GRAPH_COMPILE_H_
#define ZOOPARITY_MODELS_GRAPH_COMPILE_H_

#include "absl/status/statusor.h"
#include "models/graph/graph.h"
#include "zooparity/program.pb.h"

namespace zooparity {

enum class Optimizer { kSgd, kAdam, kAdamW };

struct StepOptions {
  v1::Mode mode = v1::MODE_TRAINING;
  double learning_rate = 0.1;
  double momentum = 0;
  double weight_decay = 0;
  Optimizer optimizer = Optimizer::kSgd;
};

// One step of `graph` as a flat program: forward and loss; in training also backward, gradient
// sums, running statistics and the optimiser as PyTorch defines it.
absl::StatusOr<Program> CompileStep(const Graph& graph, const StepOptions& options, DataType type);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_COMPILE_H_
