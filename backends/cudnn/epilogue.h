#ifndef ZOOPARITY_BACKENDS_CUDNN_EPILOGUE_H_
#define ZOOPARITY_BACKENDS_CUDNN_EPILOGUE_H_

#include <optional>

#include "backends/cudnn/operation_graph.h"

namespace zooparity::cudnn {

// What an engine does to a convolution's sums before it stores them.
struct Epilogue {
  // Adds its operations to `graph`, and returns the tensor from which they make `y`. Unimplemented
  // for an activation that cuDNN's graphs lack.
  absl::StatusOr<GraphObject> EndIn(const Memory& y, OperationGraph& graph) const;

  // In this order, which is that of cuDNN's precompiled engines.
  std::optional<Memory> addend;
  std::optional<Memory> bias;
  std::optional<Activation> activation;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_EPILOGUE_H_
