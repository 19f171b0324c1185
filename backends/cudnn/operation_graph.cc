#include "backends/cudnn/operation_graph.h"

#include "backends/cudnn/launched_kernels.h"

namespace zooparity::cudnn {

absl::StatusOr<GraphObject> OperationGraph::Describe(const Memory& memory, Storage storage) {
  return GraphObject(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, memory.CudnnType())
      .SetNumbers(CUDNN_ATTR_TENSOR_DIMENSIONS, memory.Lengths())
      .SetNumbers(CUDNN_ATTR_TENSOR_STRIDES, memory.Strides())
      .SetNumbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {++last_id_})
      .SetNumbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {kAlignmentBytes})
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, storage == Storage::kNone)
      .Set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, storage == Storage::kHost)
      .Finalize();
}

absl::StatusOr<GraphObject> OperationGraph::Tensor(const Memory& memory) {
  absl::StatusOr<GraphObject> tensor = Describe(memory, Storage::kDevice);
  ids_.push_back(last_id_);
  memories_.push_back(memory);
  return tensor;
}

absl::StatusOr<GraphObject> OperationGraph::VirtualTensor(const Memory& like, DataType type) {
  return Describe({like.shape, like.layout, type}, Storage::kNone);
}

absl::StatusOr<GraphObject> OperationGraph::Scalar(float value) {
  absl::StatusOr<GraphObject> tensor = Describe({{1}, RowMajor({1})}, Storage::kHost);
  scalars_.push_back({value, last_id_});
  return tensor;
}

absl::StatusOr<GraphObject> OperationGraph::Finalize(cudnnHandle_t cudnn) const {
  return GraphObject(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn)
      .SetObjects(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations_)
      .Finalize();
}

absl::Status OperationGraph::Execute(cudnnHandle_t cudnn, const GraphObject& plan,
                                     const Buffers& buffers, void* workspace) const {
  std::vector<void*> addresses;
  addresses.reserve(memories_.size());
  for (const Memory& memory : memories_) addresses.push_back(memory(buffers));
  return ExecuteAt(cudnn, plan, addresses, workspace);
}

absl::StatusOr<std::vector<std::string>> OperationGraph::KernelsOf(Gpu& gpu,
                                                                   const GraphObject& plan,
                                                                   int64_t workspace_bytes) const {
  // Nothing touches it, but CUDA checks that it exists.
  const auto alignment = static_cast<int64_t>(gpu.padding().alignment);
  std::vector<int64_t> offsets = {0};
  for (const Memory& memory : memories_)
    offsets.push_back(offsets.back() + (memory.Bytes() / alignment + 1) * alignment);
  ASSIGN_OR_RETURN(const Device::Memory all, gpu.Allocate(offsets.back() + workspace_bytes));
  std::vector<void*> addresses;
  addresses.reserve(offsets.size());
  for (const int64_t offset : offsets) addresses.push_back(all.get() + offset);
  return KernelsLaunchedBy(gpu.stream(), [&] {
    return ExecuteAt(gpu.cudnn(), plan, std::span(addresses).first(memories_.size()),
                     addresses.back());
  });
}

absl::Status OperationGraph::ExecuteAt(cudnnHandle_t cudnn, const GraphObject& plan,
                                       std::span<void* const> addresses, void* workspace) const {
  std::vector<int64_t> ids = ids_;
  std::vector<const void*> all(addresses.begin(), addresses.end());
  for (const HostScalar& scalar : scalars_) {
    ids.push_back(scalar.id);
    all.push_back(&scalar.value);
  }
  ASSIGN_OR_RETURN(const GraphObject arguments,
                   GraphObject(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                       .SetNumbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
                       .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                            std::span<const void* const>(all))
                       .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
                       .Finalize());
  return CALL(cudnnBackendExecute, cudnn, plan.get(), arguments.get());
}

}  // namespace zooparity::cudnn
