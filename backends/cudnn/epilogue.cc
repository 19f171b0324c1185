#include "backends/cudnn/epilogue.h"

#include <utility>
#include <vector>

namespace zooparity::cudnn {
namespace {

GraphObject Pointwise(cudnnPointwiseMode_t mode) {
  return GraphObject(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
}

absl::StatusOr<GraphObject> Describe(const Activation& activation) {
  switch (activation.function()) {
    case Activation::CLIP:
      return Pointwise(CUDNN_POINTWISE_RELU_FWD)
          .Set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, CUDNN_TYPE_DOUBLE, activation.alpha())
          .Set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, activation.beta())
          .Finalize();
    case Activation::LEAKY_RELU:
      return Pointwise(CUDNN_POINTWISE_RELU_FWD)
          .Set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP_SLOPE, CUDNN_TYPE_DOUBLE, activation.alpha())
          .Finalize();
    case Activation::SIGMOID:
      return Pointwise(CUDNN_POINTWISE_SIGMOID_FWD).Finalize();
    case Activation::TANH:
      return Pointwise(CUDNN_POINTWISE_TANH_FWD).Finalize();
    case Activation::SILU:
      return Pointwise(CUDNN_POINTWISE_SWISH_FWD).Finalize();
    case Activation::GELU:
      return Pointwise(CUDNN_POINTWISE_GELU_FWD).Finalize();
    case Activation::GELU_TANH:
      return Pointwise(CUDNN_POINTWISE_GELU_APPROX_TANH_FWD).Finalize();
    default:
      return absl::UnimplementedError("cuDNN's graphs have no such activation");
  }
}

struct Step {
  GraphObject function;
  std::optional<Memory> operand;
};

absl::StatusOr<std::vector<Step>> StepsOf(const Epilogue& epilogue) {
  std::vector<Step> steps;
  for (const std::optional<Memory>& term : {epilogue.addend, epilogue.bias}) {
    if (!term) continue;
    ASSIGN_OR_RETURN(const GraphObject add, Pointwise(CUDNN_POINTWISE_ADD).Finalize());
    steps.push_back({add, term});
  }
  if (epilogue.activation) {
    ASSIGN_OR_RETURN(const GraphObject function, Describe(*epilogue.activation));
    steps.push_back({function});
  }
  return steps;
}

}  // namespace

absl::StatusOr<GraphObject> Epilogue::EndIn(const Memory& y, OperationGraph& graph) const {
  ASSIGN_OR_RETURN(const std::vector<Step> steps, StepsOf(*this));
  // Step i makes tensor i + 1 from tensor i.
  std::vector<GraphObject> tensors;
  for (size_t i = 0; i <= steps.size(); ++i) {
    ASSIGN_OR_RETURN(GraphObject tensor,
                     i < steps.size() ? graph.VirtualTensor(y) : graph.Tensor(y));
    tensors.push_back(std::move(tensor));
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    GraphObject operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.SetObject(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, steps[i].function)
        .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, tensors[i])
        .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, tensors[i + 1]);
    if (const std::optional<Memory>& term = steps[i].operand) {
      ASSIGN_OR_RETURN(const GraphObject operand, graph.Tensor(*term));
      operation.SetObject(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, operand);
    }
    RETURN_IF_ERROR(operation.Finalize().status());
    graph.Append(operation);
  }
  return tensors.front();
}

}  // namespace zooparity::cudnn
