#ifndef ZOOPARITY_TESTS_BENCHMARKS_GPU_OPERAND_H_
#define ZOOPARITY_TESTS_BENCHMARKS_GPU_OPERAND_H_

#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "backends/cudnn/graph_api.h"
#include "core/program/shape.h"

// For programs that call cuDNN directly. What fails throws.

namespace zooparity::cudnn {

void Check(const absl::Status& status);

// Filled with NaN.
std::shared_ptr<void> Allocate(size_t bytes);

// A tensor of four axes: exact values on the host, and rounded ones on the GPU.
class Operand {
 public:
  Operand(DataType type, const Shape& shape, bool channels_last = true);

  const Shape& shape() const { return shape_; }
  void* address() const { return memory_.get(); }
  double& operator()(int64_t n, int64_t c, int64_t h, int64_t w) {
    return values_[n * strides_[0] + c * strides_[1] + h * strides_[2] + w * strides_[3]];
  }

  // Integers up to `largest` in size, on both.
  void Draw(int largest, std::mt19937& random);
  void Upload() const;
  void Poison() const;
  // How the GPU's values differ from the host's, once those are rounded. Empty if they do not.
  std::string Differences() const;

  GraphObject InGraph(int64_t id) const;
  // In fp32.
  GraphObject VirtualInGraph(int64_t id) const;
  Owned<cudnnTensorDescriptor_t> Descriptor() const;

 private:
  GraphObject Describe(int64_t id, cudnnDataType_t type, bool is_virtual) const;
  cudnnDataType_t CudnnType() const;
  size_t Bytes() const;

  DataType type_;
  Shape shape_, strides_;
  std::vector<double> values_;
  std::shared_ptr<void> memory_;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_TESTS_BENCHMARKS_GPU_OPERAND_H_
