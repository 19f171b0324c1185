#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "backends/cudnn/activation.h"
#include "backends/cudnn/bias.h"
#include "backends/cudnn/convolution_passes.h"
#include "backends/cudnn/epilogue.h"
#include "backends/cudnn/even_padding.h"
#include "backends/cudnn/graph_stage.h"
#include "core/program/operations.h"

// Through the graph API, since only that tells which engine runs and what it does to the numbers.

namespace zooparity::cudnn {
namespace {

absl::StatusOr<GraphObject> DescribeConvolution(const std::vector<Slide>& window) {
  const auto each = [&](int64_t Slide::*number) {
    std::vector<int64_t> numbers(window.size());
    std::ranges::transform(window, numbers.begin(), std::mem_fn(number));
    return numbers;
  };
  return GraphObject(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::ssize(window)})
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, each(&Slide::padding))
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, each(&Slide::padding))
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, each(&Slide::stride))
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, each(&Slide::dilation))
      .Finalize();
}

// Each is the tensor itself or its gradient, as the pass has it.
struct Operands {
  Memory x, weight, y;
};

absl::Status Describe(const ConvolutionPass& pass, const Operands& operands, const Slides& window,
                      const Epilogue& epilogue, OperationGraph& graph) {
  ASSIGN_OR_RETURN(const GraphObject x, graph.Tensor(operands.x));
  ASSIGN_OR_RETURN(const GraphObject weight, graph.Tensor(operands.weight));
  ASSIGN_OR_RETURN(const GraphObject y, epilogue.EndIn(operands.y, graph));
  ASSIGN_OR_RETURN(const GraphObject convolution,
                   DescribeConvolution(window.Along(operands.x.shape)));
  ASSIGN_OR_RETURN(const GraphObject operation, GraphObject(pass.type)
                                                    .SetObject(pass.x, x)
                                                    .SetObject(pass.weight, weight)
                                                    .SetObject(pass.y, y)
                                                    .SetObject(pass.convolution, convolution)
                                                    .Set(pass.alpha, CUDNN_TYPE_FLOAT, kOne)
                                                    .Set(pass.beta, CUDNN_TYPE_FLOAT, kZero)
                                                    .Finalize());
  graph.Prepend(operation);
  return absl::OkStatus();
}

// Adds no stage if it fails. `suffix` ends the implementation's name.
absl::Status ThenConvolve(KernelBuilder& kernel, const ConvolutionPass& pass, Operands operands,
                          const Epilogue& epilogue = {}, const std::string& suffix = "") {
  const EvenPadding padding(kernel, operands.x, Slides::Of(kernel.problem().operation));
  operands.x = padding.padded();
  OperationGraph graph;
  RETURN_IF_ERROR(Describe(pass, operands, padding.window(), epilogue, graph));
  ASSIGN_OR_RETURN(const EnginePlan engine,
                   EngineAsAsked(kernel, graph, padding.window(), operands.x.type, suffix));
  if (&pass != &kBackwardData) padding.ThenPad();
  ThenExecute(kernel, graph, engine, suffix);
  if (&pass == &kBackwardData) padding.ThenCrop();
  return absl::OkStatus();
}

// The two inputs and the first output, in the side's layout.
std::array<Memory, 3> InSidesLayout(KernelBuilder& kernel) {
  return {kernel.Input(0, kernel.Preferred(kernel.input_shape(0))),
          kernel.Input(1, kernel.Preferred(kernel.input_shape(1))),
          kernel.Output(0, kernel.Preferred(kernel.output_shape(0)))};
}

Epilogue EpilogueOf(KernelBuilder& kernel, const Memory& y) {
  const Operation& operation = kernel.problem().operation;
  Epilogue epilogue;
  if (operation.attributes().has_addend()) epilogue.addend = kernel.Input(2, y.layout);
  const Shape channels = ByChannel(y.shape);
  if (HasBias(operation)) {
    epilogue.bias =
        kernel.Input(operation.inputs_size() - 1).As(channels, kernel.Preferred(channels));
  } else {
    // The precompiled engines all add one.
    kernel.ThenZero(
        epilogue.bias.emplace(kernel.Scratch(channels, kernel.Preferred(channels), y.type)));
  }
  if (operation.attributes().has_activation())
    epilogue.activation = operation.attributes().activation();
  return epilogue;
}

// For an activation that no engine takes in. What lies between the two kernels is fp32, so that the
// result is rounded once. Only a clip gives the same either way.
absl::Status ThenConvolveAndActivate(KernelBuilder& kernel, Operands operands, Epilogue epilogue,
                                     const Activation& activation) {
  const Memory y = operands.y;
  const bool widens = IsNarrow(y.type) && activation.function() != Activation::CLIP;
  if (widens) {
    operands = {kernel.Widened(operands.x), kernel.Widened(operands.weight),
                kernel.Scratch(y.shape, y.layout)};
    for (std::optional<Memory>* term : {&epilogue.addend, &epilogue.bias}) {
      if (*term) *term = kernel.Widened(**term);
    }
  }
  RETURN_IF_ERROR(ThenConvolve(kernel, kForward, operands, epilogue,
                               (widens ? ":in_fp32+" : "+") + KernelNameOf(activation)));
  RETURN_IF_ERROR(ThenActivate(kernel, activation, operands.y, operands.y));
  if (widens) kernel.ThenCopy(operands.y, y);
  return absl::OkStatus();
}

absl::Status Fused(KernelBuilder& kernel) {
  const auto [x, weight, y] = InSidesLayout(kernel);
  Epilogue epilogue = EpilogueOf(kernel, y);
  absl::Status whole = ThenConvolve(kernel, kForward, {x, weight, y}, epilogue);
  const std::optional<Activation> activation = std::exchange(epilogue.activation, std::nullopt);
  if (!absl::IsUnimplemented(whole) || !activation) return whole;
  return ThenConvolveAndActivate(kernel, {x, weight, y}, epilogue, *activation);
}

absl::Status Forward(KernelBuilder& kernel) {
  const Problem& problem = kernel.problem();
  if (IsNarrow(problem.output_types[0]) && HasBias(problem.operation)) return Fused(kernel);
  const auto [x, weight, y] = InSidesLayout(kernel);
  RETURN_IF_ERROR(ThenConvolve(kernel, kForward, {x, weight, y}));
  return ThenAddBias(kernel, y);
}

absl::Status BackwardData(KernelBuilder& kernel) {
  const auto [dy, weight, dx] = InSidesLayout(kernel);
  return ThenConvolve(kernel, kBackwardData, {dx, weight, dy});
}

// No engine adds a bias to a gradient. The sums wait for it in fp32, so that they are rounded once.
absl::Status Transposed(KernelBuilder& kernel) {
  const auto [x, weight, y] = InSidesLayout(kernel);
  if (!IsNarrow(y.type) || !HasBias(kernel.problem().operation)) {
    RETURN_IF_ERROR(ThenConvolve(kernel, kBackwardData, {y, weight, x}));
    return ThenAddBias(kernel, y);
  }
  const Operands wide = {kernel.Scratch(y.shape, y.layout), kernel.Widened(weight),
                         kernel.Widened(x)};
  RETURN_IF_ERROR(ThenConvolve(kernel, kBackwardData, wide, {}, ":in_fp32"));
  RETURN_IF_ERROR(ThenAddBias(kernel, wide.x));
  kernel.ThenCopy(wide.x, y);
  return absl::OkStatus();
}

absl::Status BackwardWeights(KernelBuilder& kernel) {
  const auto [x, dy, dweight] = InSidesLayout(kernel);
  RETURN_IF_ERROR(ThenConvolve(kernel, kBackwardWeights, {x, dweight, dy}));
  return ThenBiasGradient(kernel, dy);
}

}  // namespace

void AddConvolutions(Table& table) {
  table.Add(CONVOLUTION, Forward);
  table.Add(FUSED_CONVOLUTION, Fused);
  table.Add(TRANSPOSED_CONVOLUTION, Transposed);
  table.Add(CONVOLUTION_BACKWARD_DATA, BackwardData);
  table.Add(CONVOLUTION_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::cudnn
