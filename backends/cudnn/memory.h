#ifndef ZOOPARITY_BACKENDS_CUDNN_MEMORY_H_
#define ZOOPARITY_BACKENDS_CUDNN_MEMORY_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "backends/backend.h"
#include "backends/cudnn/status.h"

namespace zooparity::cudnn {

using Buffers = Kernel::Buffers;

// A strided tensor of up to five axes, whose address is known only when the kernel runs.
struct Memory {
  // For the libraries, which are told the type apart.
  void* operator()(const Buffers& buffers) const { return address(buffers); }
  // For our own kernels: those that take any type, and those that always run in fp32.
  Elements Typed(const Buffers& buffers) const;
  float* Floats(const Buffers& buffers) const { return static_cast<float*>((*this)(buffers)); }

  int64_t Bytes() const;
  // Both have at least four axes.
  std::vector<int64_t> Lengths() const;
  std::vector<int64_t> Strides() const;
  cudnnDataType_t CudnnType() const;
  cudaDataType_t CublasType() const;

  // The same bytes, read another way.
  Memory As(const Shape& other, const Layout& order) const { return {other, order, type, address}; }
  // A view of `count` positions along one axis.
  Memory Part(int axis, int64_t first, int64_t count) const;
  // For cuDNN's legacy calls.
  absl::StatusOr<Owned<cudnnTensorDescriptor_t>> Describe() const;

  Shape shape;
  Layout layout;
  DataType type = DATA_TYPE_F32;
  std::function<std::byte*(const Buffers&)> address;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_MEMORY_H_
