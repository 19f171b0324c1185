#ifndef ZOOPARITY_CORE_RECORDING_TENSOR_VIEW_H_
#define ZOOPARITY_CORE_RECORDING_TENSOR_VIEW_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "core/program/shape.h"
#include "zooparity/program.pb.h"

namespace zooparity {

// A tensor's elements in row-major order, widened to fp64.
using Values = std::vector<double>;

// A buffer in its native layout, addressed by row-major index. It does not own the buffer.
class TensorView {
 public:
  TensorView(DataType type, const Shape& shape, const Layout& layout, std::byte* buffer);

  Values Read() const;
  // Rounds to the tensor's type. Padding is left as it is.
  void Write(std::span<const double> values) const;
  // From a tensor of the same shape.
  void CopyFrom(const TensorView& source) const;

 private:
  // Calls visit(index, offset) for each element, in an order that suits the cache.
  template <typename Visit>
  void ForEach(const Visit& visit) const;

  DataType type_;
  std::byte* buffer_;
  int64_t size_;
  bool row_major_;
  // Offsets by the first axis, by the second, and by all the others together.
  std::vector<int64_t> samples_ = {0};
  std::vector<int64_t> channels_ = {0};
  std::vector<int64_t> pixels_ = {0};
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_TENSOR_VIEW_H_
