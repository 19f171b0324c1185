#include "tests/benchmarks/gpu_operand.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/program/formats.h"
#include "core/program/program.h"

namespace zooparity::cudnn {

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

std::shared_ptr<void> Allocate(size_t bytes) {
  void* address = nullptr;
  Check(CALL(cudaMalloc, &address, std::max<size_t>(bytes, 1)));
  std::shared_ptr<void> memory(address, cudaFree);
  Check(CALL(cudaMemset, address, 0xff, bytes));
  return memory;
}

Operand::Operand(DataType type, const Shape& shape, bool channels_last)
    : type_(type), shape_(shape), values_(ElementCount(shape)), memory_(Allocate(Bytes())) {
  const int64_t c = shape[1], h = shape[2], w = shape[3];
  strides_ = channels_last ? Shape{c * h * w, 1, w * c, c} : Shape{c * h * w, h * w, w, 1};
}

size_t Operand::Bytes() const { return values_.size() * SizeOf(type_); }

void Operand::Draw(int largest, std::mt19937& random) {
  for (double& value : values_) value = static_cast<int>(random() % (2 * largest + 1)) - largest;
  Upload();
}

void Operand::Upload() const {
  Check(CALL(cudaMemcpy, address(), Encoded(type_, values_).data(), Bytes(), cudaMemcpyDefault));
}

void Operand::Poison() const { Check(CALL(cudaMemset, address(), 0xff, Bytes())); }

std::string Operand::Differences() const {
  std::string example;
  int count = 0;
  double worst = 0, errors = 0, squares = 0;
  std::vector<std::byte> got(Bytes());
  Check(CALL(cudaMemcpy, got.data(), address(), Bytes(), cudaMemcpyDefault));
  for (size_t i = 0; i < values_.size(); ++i) {
    const double is = FormatOf(type_).load(&got[i * SizeOf(type_)]),
                 should_be = RoundedTo(type_, values_[i]);
    errors += (is - values_[i]) * (is - values_[i]);
    squares += values_[i] * values_[i];
    if (is == should_be) continue;
    ++count;
    if (std::abs(is - should_be) <= worst) continue;
    worst = std::isnan(is) ? INFINITY : std::abs(is - should_be);
    example = absl::StrCat(is, " for ", should_be);
  }
  if (count == 0) return "";
  std::string text = absl::StrCat(count, " of ", values_.size(), " differ, at worst ", example);
  if (IsNarrow(type_) && std::isfinite(errors)) {
    absl::StrAppendFormat(&text, "; the relative L2 error is %.1f units",
                          std::sqrt(errors / squares) / FormatOf(type_).unit());
  }
  return text;
}

cudnnDataType_t Operand::CudnnType() const {
  if (type_ == DATA_TYPE_BF16) return CUDNN_DATA_BFLOAT16;
  return type_ == DATA_TYPE_F16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

GraphObject Operand::Describe(int64_t id, cudnnDataType_t type, bool is_virtual) const {
  return GraphObject(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .SetNumbers(CUDNN_ATTR_TENSOR_DIMENSIONS, shape_)
      .SetNumbers(CUDNN_ATTR_TENSOR_STRIDES, strides_)
      .SetNumbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
      .SetNumbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {32})
      .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .Finalize()
      .value();
}

GraphObject Operand::InGraph(int64_t id) const { return Describe(id, CudnnType(), false); }

GraphObject Operand::VirtualInGraph(int64_t id) const {
  return Describe(id, CUDNN_DATA_FLOAT, true);
}

Owned<cudnnTensorDescriptor_t> Operand::Descriptor() const {
  auto descriptor = Make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor).value();
  const std::vector<int> shape(shape_.begin(), shape_.end()),
      strides(strides_.begin(), strides_.end());
  Check(CALL(cudnnSetTensorNdDescriptor, descriptor.get(), CudnnType(), 4, shape.data(),
             strides.data()));
  return descriptor;
}

}  // namespace zooparity::cudnn
