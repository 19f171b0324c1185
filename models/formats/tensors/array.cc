#include "models/formats/tensors/array.h"

#include <algorithm>
#include <cmath>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr size_t kMostAxesInFile = 8;
constexpr int64_t kMostElementsInTensor = int64_t{1} << 28;

Array DecodeAs(DataType type, const Shape& shape, absl::string_view bytes) {
  const NumberFormat& format = FormatOf(type);
  const auto* const elements = reinterpret_cast<const std::byte*>(bytes.data());
  return Array::Make(shape, !format.is_float(),
                     [&](int64_t i) { return format.load(elements + i * format.bytes); });
}

absl::Status CheckLength(DataType type, const Shape& shape, int64_t length) {
  const int64_t needed = ElementCount(shape) * SizeOf(type);
  if (length == needed) return absl::OkStatus();
  return Refusal("has ", length, " bytes where its shape, ", Describe(shape), ", needs ", needed);
}

}  // namespace

int64_t Array::Whole(double value) {
  // Small enough that sums of a few cannot overflow.
  constexpr double kLargest = 0x1p60;
  return std::isnan(value) ? 0 : static_cast<int64_t>(std::clamp(value, -kLargest, kLargest));
}

Array Array::As(bool integral) const {
  return integral == this->integral()
             ? *this
             : Make(shape, integral, [this](int64_t i) { return (*this)[i]; });
}

std::vector<double> Array::Numbers() const {
  if (integral()) return {integers->begin(), integers->end()};
  return {floats->begin(), floats->end()};
}

std::vector<int64_t> Array::WholeNumbers() const {
  std::vector<int64_t> numbers(size());
  for (int64_t i = 0; i < size(); ++i) numbers[i] = Whole((*this)[i]);
  return numbers;
}

bool Array::IsFinite() const {
  return integral() ||
         std::ranges::all_of(*floats, [](float value) { return std::isfinite(value); });
}

absl::Status Allowance::Take(const Shape& shape) {
  RETURN_IF_ERROR(CheckShape(shape, std::min(kMostElementsInTensor, whole_)));
  left_ -= ElementCount(shape);
  if (left_ >= 0) return absl::OkStatus();
  return Refusal("the model's tensors are over the limit of ", whole_, " elements in all");
}

absl::Status CheckShape(const Shape& shape, int64_t most) {
  if (shape.size() > kMostAxesInFile)
    return Refusal("a tensor of ", shape.size(), " axes is over the limit of ", kMostAxesInFile);
  double elements = 1;
  for (const int64_t length : shape) {
    if (length < 0) return Refusal("the shape ", Describe(shape), " has a negative length");
    elements *= static_cast<double>(std::max<int64_t>(length, 1));
  }
  if (elements <= static_cast<double>(most)) return absl::OkStatus();
  return Refusal("a tensor of ", Describe(shape), " is over the limit of ", most, " elements");
}

std::string Describe(const Shape& shape) { return shape.empty() ? "a scalar" : ShapeName(shape); }

absl::StatusOr<Array> ReadArray(const File& file, int64_t offset, int64_t length, DataType type,
                                const Shape& shape, Allowance& allowance) {
  RETURN_IF_ERROR(Allowance(allowance).Take(shape));
  RETURN_IF_ERROR(CheckLength(type, shape, length));
  ASSIGN_OR_RETURN(const std::string bytes, file.Read(offset, length));
  return DecodeArray(type, shape, bytes, allowance);
}

absl::StatusOr<Array> DecodeArray(DataType type, const Shape& shape, absl::string_view bytes,
                                  Allowance& allowance) {
  RETURN_IF_ERROR(allowance.Take(shape));
  RETURN_IF_ERROR(CheckLength(type, shape, std::ssize(bytes)));
  Array array = DecodeAs(type, shape, bytes);
  array.stored = type;
  return array;
}

}  // namespace zooparity
