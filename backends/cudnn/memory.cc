#include "backends/cudnn/memory.h"

#include <algorithm>
#include <limits>
#include <map>

#include "core/program/program.h"

namespace zooparity::cudnn {
namespace {

constexpr size_t kFewestAxes = 4;

// What our kernels, cuDNN and cuBLAS call each format.
struct Names {
  Format own;
  cudnnDataType_t cudnn;
  cudaDataType_t cublas;
};

const Names& NamesOf(DataType type) {
  static const auto* const names = new std::map<DataType, Names>{
      {DATA_TYPE_F32, {Format::kF32, CUDNN_DATA_FLOAT, CUDA_R_32F}},
      {DATA_TYPE_BF16, {Format::kBf16, CUDNN_DATA_BFLOAT16, CUDA_R_16BF}},
      {DATA_TYPE_F16, {Format::kF16, CUDNN_DATA_HALF, CUDA_R_16F}}};
  return names->at(type);
}

}  // namespace

Elements Memory::Typed(const Buffers& buffers) const {
  return {address(buffers), NamesOf(type).own};
}

cudnnDataType_t Memory::CudnnType() const { return NamesOf(type).cudnn; }

cudaDataType_t Memory::CublasType() const { return NamesOf(type).cublas; }

int64_t Memory::Bytes() const { return layout.capacity() * SizeOf(type); }

std::vector<int64_t> Memory::Lengths() const {
  std::vector<int64_t> lengths = shape;
  lengths.resize(std::max(shape.size(), kFewestAxes), 1);
  return lengths;
}

std::vector<int64_t> Memory::Strides() const {
  std::vector<int64_t> strides(layout.strides().begin(), layout.strides().end());
  strides.resize(std::max(shape.size(), kFewestAxes), 1);
  return strides;
}

Memory Memory::Part(int axis, int64_t first, int64_t count) const {
  Memory view = *this;
  view.shape[axis] = count;
  view.address = [whole = address, offset = first * layout.strides(axis) * SizeOf(type)](
                     const Buffers& buffers) { return whole(buffers) + offset; };
  return view;
}

absl::StatusOr<Owned<cudnnTensorDescriptor_t>> Memory::Describe() const {
  if (layout.capacity() > std::numeric_limits<int>::max()) {
    return absl::UnimplementedError("cuDNN's descriptors stop at 2^31 - 1 elements");
  }
  const std::vector<int64_t> wide_lengths = Lengths(), wide_strides = Strides();
  const std::vector<int> lengths(wide_lengths.begin(), wide_lengths.end());
  const std::vector<int> strides(wide_strides.begin(), wide_strides.end());
  ASSIGN_OR_RETURN(auto descriptor,
                   Make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor));
  RETURN_IF_ERROR(CALL(cudnnSetTensorNdDescriptor, descriptor.get(), CudnnType(),
                       static_cast<int>(lengths.size()), lengths.data(), strides.data()));
  return descriptor;
}

}  // namespace zooparity::cudnn
