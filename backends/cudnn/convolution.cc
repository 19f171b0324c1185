#include <algorithm>

#include "backends/cudnn/bias.h"
#include "backends/cudnn/engines.h"
#include "backends/cudnn/even_padding.h"

// Through the graph API, since only that tells which engine runs and what it does to the numbers.

namespace zooparity::cudnn {
namespace {

// The three passes differ only in what they call their attributes.
struct Pass {
  cudnnBackendDescriptorType_t type;
  GraphObject::Attribute x, weight, y, convolution, alpha, beta;
};

constexpr Pass kForward = {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                           CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};

constexpr Pass kBackwardData = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};

constexpr Pass kBackwardWeights = {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                                   CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};

// How a plan refers to its tensors.
constexpr int64_t kXId = 1, kWeightId = 2, kYId = 3;
constexpr int64_t kAlignmentBytes = 32;

absl::StatusOr<GraphObject> DescribeTensor(const Memory& memory, int64_t id) {
  return GraphObject(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .SetNumbers(CUDNN_ATTR_TENSOR_DIMENSIONS, memory.Lengths())
      .SetNumbers(CUDNN_ATTR_TENSOR_STRIDES, memory.Strides())
      .SetNumbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .SetNumbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kAlignmentBytes})
      .Finalize();
}

absl::StatusOr<GraphObject> DescribeConvolution(const Slides& window) {
  const auto& [rows, columns] = window;
  return GraphObject(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {rows.padding, columns.padding})
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {rows.padding, columns.padding})
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {rows.stride, columns.stride})
      .SetNumbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {rows.dilation, columns.dilation})
      .Finalize();
}

absl::Status Execute(cudnnHandle_t cudnn, const GraphObject& plan,
                     const std::array<void*, 3>& addresses, void* workspace) {
  ASSIGN_OR_RETURN(const GraphObject arguments,
                   GraphObject(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                       .SetNumbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {kXId, kWeightId, kYId})
                       .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                            std::span<void* const>(addresses))
                       .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
                       .Finalize());
  return CALL(cudnnBackendExecute, cudnn, plan.get(), arguments.get());
}

absl::StatusOr<EnginePlan> EngineAsAsked(KernelBuilder& kernel, const GraphObject& operation,
                                         const Geometry& geometry) {
  const Problem& problem = kernel.problem();
  if (problem.list_offers || !problem.implementation.empty()) {
    ASSIGN_OR_RETURN(const std::vector<EnginePlan> plans,
                     UsableEngines(kernel.gpu(), operation, geometry));
    for (const EnginePlan& plan : plans) kernel.Offer(plan.name);
    const auto named = std::ranges::find(plans, problem.implementation, &EnginePlan::name);
    if (named != plans.end()) return *named;
  }
  return ChooseEngine(kernel.gpu(), operation, geometry);
}

// Each of images, weight and y is the tensor itself or its gradient, as the pass has it.
absl::Status ThenConvolve(KernelBuilder& kernel, const Pass& pass, const Memory& images,
                          const Memory& weight, const Memory& y) {
  const EvenPadding padding(kernel, images, Slides::Of(kernel.problem().operation));
  const Memory& x = padding.padded();
  if (&pass != &kBackwardData) padding.ThenPad();
  const Geometry geometry{padding.window(), Nchw(x.shape), Nchw(y.shape),
                          &pass == &kBackwardWeights};
  ASSIGN_OR_RETURN(const GraphObject x_tensor, DescribeTensor(x, kXId));
  ASSIGN_OR_RETURN(const GraphObject weight_tensor, DescribeTensor(weight, kWeightId));
  ASSIGN_OR_RETURN(const GraphObject y_tensor, DescribeTensor(y, kYId));
  ASSIGN_OR_RETURN(const GraphObject convolution, DescribeConvolution(geometry.window));
  ASSIGN_OR_RETURN(const GraphObject operation, GraphObject(pass.type)
                                                    .SetObject(pass.x, x_tensor)
                                                    .SetObject(pass.weight, weight_tensor)
                                                    .SetObject(pass.y, y_tensor)
                                                    .SetObject(pass.convolution, convolution)
                                                    .Set(pass.alpha, CUDNN_TYPE_FLOAT, kOne)
                                                    .Set(pass.beta, CUDNN_TYPE_FLOAT, kZero)
                                                    .Finalize());
  ASSIGN_OR_RETURN(const EnginePlan engine, EngineAsAsked(kernel, operation, geometry));
  kernel.Name(engine.name, engine.precision, engine.algorithm);
  const Memory workspace = kernel.Workspace(engine.workspace_bytes);
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return Execute(cudnn, engine.plan, {x(buffers), weight(buffers), y(buffers)},
                   workspace(buffers));
  });
  if (&pass == &kBackwardData) padding.ThenCrop();
  return absl::OkStatus();
}

// The two inputs and the first output, in the side's layout.
std::array<Memory, 3> Operands(KernelBuilder& kernel) {
  return {kernel.Input(0, kernel.Preferred(kernel.input_shape(0))),
          kernel.Input(1, kernel.Preferred(kernel.input_shape(1))),
          kernel.Output(0, kernel.Preferred(kernel.output_shape(0)))};
}

absl::Status Forward(KernelBuilder& kernel) {
  const auto [x, weight, y] = Operands(kernel);
  RETURN_IF_ERROR(ThenConvolve(kernel, kForward, x, weight, y));
  return ThenAddBias(kernel, y);
}

absl::Status BackwardData(KernelBuilder& kernel) {
  const auto [dy, weight, dx] = Operands(kernel);
  return ThenConvolve(kernel, kBackwardData, dx, weight, dy);
}

absl::Status BackwardWeights(KernelBuilder& kernel) {
  const auto [x, dy, dweight] = Operands(kernel);
  RETURN_IF_ERROR(ThenConvolve(kernel, kBackwardWeights, x, dweight, dy));
  return ThenBiasGradient(kernel, dy);
}

}  // namespace

void AddConvolutions(Table& table) {
  table.Add(CONVOLUTION, Forward);
  table.Add(CONVOLUTION_BACKWARD_DATA, BackwardData);
  table.Add(CONVOLUTION_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::cudnn
