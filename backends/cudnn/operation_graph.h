#ifndef ZOOPARITY_BACKENDS_CUDNN_OPERATION_GRAPH_H_
#define ZOOPARITY_BACKENDS_CUDNN_OPERATION_GRAPH_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "backends/cudnn/gpu.h"
#include "backends/cudnn/graph_api.h"
#include "backends/cudnn/memory.h"

namespace zooparity::cudnn {

// The operations that one engine runs, and the memory of their tensors.
class OperationGraph {
 public:
  absl::StatusOr<GraphObject> Tensor(const Memory& memory);
  // One that lies between two operations, and is never stored.
  absl::StatusOr<GraphObject> VirtualTensor(const Memory& like, DataType type = DATA_TYPE_F32);
  // One number, which stays on the host.
  absl::StatusOr<GraphObject> Scalar(float value);
  // In the order in which they run.
  void Append(const GraphObject& operation) { operations_.push_back(operation); }
  void Prepend(const GraphObject& operation) { operations_.insert(operations_.begin(), operation); }

  absl::StatusOr<GraphObject> Finalize(cudnnHandle_t cudnn) const;
  absl::Status Execute(cudnnHandle_t cudnn, const GraphObject& plan, const Buffers& buffers,
                       void* workspace) const;
  // The names of the kernels that Execute would launch.
  absl::StatusOr<std::vector<std::string>> KernelsOf(Gpu& gpu, const GraphObject& plan,
                                                     int64_t workspace_bytes) const;

 private:
  enum class Storage { kDevice, kHost, kNone };
  static constexpr int64_t kAlignmentBytes = 32;
  struct HostScalar {
    alignas(kAlignmentBytes) float value;
    int64_t id;
  };

  absl::StatusOr<GraphObject> Describe(const Memory& memory, Storage storage);
  absl::Status ExecuteAt(cudnnHandle_t cudnn, const GraphObject& plan,
                         std::span<void* const> addresses, void* workspace) const;

  std::vector<GraphObject> operations_;
  int64_t last_id_ = 0;
  // Of the tensors that are stored.
  std::vector<int64_t> ids_;
  std::vector<Memory> memories_;
  std::vector<HostScalar> scalars_;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_OPERATION_GRAPH_H_
