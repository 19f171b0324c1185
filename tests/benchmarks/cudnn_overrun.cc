// Shows, with cuDNN alone, that the weight gradient of a grouped 3-D convolution in 16 bits writes
// past its result.

#include <algorithm>
#include <array>
#include <iostream>
#include <vector>

#include "backends/cudnn/convolution_passes.h"
#include "backends/cudnn/graph_api.h"
#include "core/recording/layout.h"
#include "tests/benchmarks/gpu_operand.h"

namespace zooparity::cudnn {
namespace {

GraphObject TensorOf(int64_t id, const Shape& shape) {
  const Layout layout = ChannelsLast(shape);
  return GraphObject(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_HALF)
      .SetNumbers(CUDNN_ATTR_TENSOR_DIMENSIONS, shape)
      .SetNumbers(CUDNN_ATTR_TENSOR_STRIDES,
                  Shape(layout.strides().begin(), layout.strides().end()))
      .SetNumbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .SetNumbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {32})
      .Finalize()
      .value();
}

GraphObject GraphOf(cudnnHandle_t cudnn, const Shape& volumes, const Shape& weight) {
  const GraphObject window =
      GraphObject(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .SetNumbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {3})
          .SetNumbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {1, 1, 1})
          .SetNumbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {1, 1, 1})
          .SetNumbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {1, 1, 1})
          .SetNumbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1, 1})
          .Finalize()
          .value();
  const GraphObject operation = GraphObject(kBackwardWeights.type)
                                    .SetObject(kBackwardWeights.x, TensorOf(1, volumes))
                                    .SetObject(kBackwardWeights.weight, TensorOf(2, weight))
                                    .SetObject(kBackwardWeights.y, TensorOf(3, volumes))
                                    .SetObject(kBackwardWeights.convolution, window)
                                    .Set(kBackwardWeights.alpha, CUDNN_TYPE_FLOAT, 1.0F)
                                    .Set(kBackwardWeights.beta, CUDNN_TYPE_FLOAT, 0.0F)
                                    .Finalize()
                                    .value();
  return GraphObject(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn)
      .SetObject(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .Finalize()
      .value();
}

// With the first engine that the heuristics suggest and that accepts it. All inputs are zero.
void Show(cudnnHandle_t cudnn, int64_t groups, int64_t channels) {
  constexpr size_t kRoom = 1 << 20;
  const Shape weight = {groups * channels, channels, 3, 3, 3};
  const GraphObject graph = GraphOf(cudnn, {2, groups * channels, 4, 5, 6}, weight);
  const GraphObject heuristics =
      GraphObject(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .SetObject(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
          .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
          .Finalize()
          .value();
  const std::vector<GraphObject> suggested =
      heuristics.GetObjects(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
          .value();
  for (const GraphObject& configuration : suggested) {
    const auto plan = GraphObject(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                          .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn)
                          .SetObject(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                          .Finalize();
    if (!plan.ok()) continue;
    const auto zeros = Allocate(kRoom), result = Allocate(kRoom),
               workspace =
                   Allocate(plan->GetNumber(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).value());
    Check(CALL(cudaMemset, zeros.get(), 0, kRoom));
    const std::array addresses = {zeros.get(), result.get(), zeros.get()};
    const GraphObject arguments =
        GraphObject(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .SetNumbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {1, 2, 3})
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                 std::span(addresses.data(), addresses.size()))
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.get())
            .Finalize()
            .value();
    Check(CALL(cudnnBackendExecute, cudnn, plan->get(), arguments.get()));
    std::vector<uint8_t> bytes(kRoom);
    Check(CALL(cudaMemcpy, bytes.data(), result.get(), kRoom, cudaMemcpyDefault));
    const GraphObject engine =
        configuration.GetObject(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
            .value();
    std::cout << groups << " groups of " << channels << ", engine "
              << engine.GetNumber(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).value() << ": "
              << std::count(bytes.begin() + 2 * ElementCount(weight), bytes.end(), 0)
              << " bytes are written past the end\n";
    return;
  }
}

}  // namespace
}  // namespace zooparity::cudnn

int main() {
  try {
    const auto cudnn = zooparity::cudnn::Make(cudnnCreate, cudnnDestroy).value();
    for (const int channels : {2, 4, 8, 16}) {
      for (const int groups : {2, 3}) zooparity::cudnn::Show(cudnn.get(), groups, channels);
    }
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
