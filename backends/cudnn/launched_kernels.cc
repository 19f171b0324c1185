#include "backends/cudnn/launched_kernels.h"

#include <cuda.h>
#include <dlfcn.h>

namespace zooparity::cudnn {
namespace {

// The runtime knows only the kernels of its own program. And linking the driver would keep the
// worker from starting where there is none.
template <typename Function>
Function* FromDriver(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  return driver == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(driver, name));
}

absl::StatusOr<Owned<cudaGraph_t>> Capture(cudaStream_t stream,
                                           const std::function<absl::Status()>& queue) {
  RETURN_IF_ERROR(CALL(cudaStreamBeginCapture, stream, cudaStreamCaptureModeRelaxed));
  const absl::Status queued = queue();
  cudaGraph_t captured = nullptr;
  RETURN_IF_ERROR(CALL(cudaStreamEndCapture, stream, &captured));
  Owned<cudaGraph_t> graph(captured, cudaGraphDestroy);
  RETURN_IF_ERROR(queued);
  return graph;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> KernelsLaunchedBy(
    cudaStream_t stream, const std::function<absl::Status()>& queue) {
  auto* const get_launch = FromDriver<CUresult(CUgraphNode, CUDA_KERNEL_NODE_PARAMS_v2*)>(
      "cuGraphKernelNodeGetParams_v2");
  auto* const get_name = FromDriver<CUresult(const char**, CUfunction)>("cuFuncGetName");
  if (get_launch == nullptr || get_name == nullptr)
    return absl::UnimplementedError("the driver does not name kernels");

  ASSIGN_OR_RETURN(const Owned<cudaGraph_t> graph, Capture(stream, queue));
  size_t count = 0;
  RETURN_IF_ERROR(CALL(cudaGraphGetNodes, graph.get(), nullptr, &count));
  std::vector<cudaGraphNode_t> nodes(count);
  RETURN_IF_ERROR(CALL(cudaGraphGetNodes, graph.get(), nodes.data(), &count));
  std::vector<std::string> names;
  for (cudaGraphNode_t node : nodes) {
    CUDA_KERNEL_NODE_PARAMS_v2 launch{};
    // It is a copy or a fill.
    if (get_launch(node, &launch) != CUDA_SUCCESS) continue;
    const char* name = nullptr;
    if (get_name(&name, launch.func) != CUDA_SUCCESS)
      return absl::InternalError("a kernel has no name");
    names.emplace_back(name);
  }
  return names;
}

}  // namespace zooparity::cudnn
