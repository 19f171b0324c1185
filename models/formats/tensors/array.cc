#include "models/formats/tensors/array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr size_t kMostAxes = 8;
constexpr int64_t kMostElementsInTensor = int64_t{1} << 28;

double WidenHalf(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const double finite =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  const double magnitude = exponent < 31 ? finite : fraction == 0 ? INFINITY : NAN;
  return bits >> 15 == 0 ? magnitude : -magnitude;
}

template <typename Stored>
Stored Load(absl::string_view bytes, int64_t index) {
  Stored value;
  std::memcpy(&value, bytes.data() + index * sizeof(value), sizeof(value));
  return value;
}

template <typename Stored>
Array Decode(const Shape& shape, absl::string_view bytes) {
  return Array::Make(shape, std::is_integral_v<Stored>,
                     [&](int64_t i) { return static_cast<double>(Load<Stored>(bytes, i)); });
}

Array DecodeAs(ElementType type, const Shape& shape, absl::string_view bytes) {
  switch (type) {
    case ElementType::kF16:
      return Array::Make(shape, false,
                         [&](int64_t i) { return WidenHalf(Load<uint16_t>(bytes, i)); });
    case ElementType::kBf16:
      return Array::Make(shape, false, [&](int64_t i) {
        return std::bit_cast<float>(uint32_t{Load<uint16_t>(bytes, i)} << 16);
      });
    case ElementType::kF32:
      return Decode<float>(shape, bytes);
    case ElementType::kF64:
      return Decode<double>(shape, bytes);
    case ElementType::kI8:
      return Decode<int8_t>(shape, bytes);
    case ElementType::kU8:
      return Decode<uint8_t>(shape, bytes);
    case ElementType::kI16:
      return Decode<int16_t>(shape, bytes);
    case ElementType::kU16:
      return Decode<uint16_t>(shape, bytes);
    case ElementType::kI32:
      return Decode<int32_t>(shape, bytes);
    case ElementType::kU32:
      return Decode<uint32_t>(shape, bytes);
    case ElementType::kI64:
      return Decode<int64_t>(shape, bytes);
    case ElementType::kU64:
      break;
  }
  return Decode<uint64_t>(shape, bytes);
}

absl::Status CheckLength(ElementType type, const Shape& shape, int64_t length) {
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
  if (shape.size() > kMostAxes)
    return Refusal("a tensor of ", shape.size(), " axes is over the limit of ", kMostAxes);
  double elements = 1;
  for (const int64_t length : shape) {
    if (length < 0) return Refusal("the shape ", Describe(shape), " has a negative length");
    elements *= static_cast<double>(std::max<int64_t>(length, 1));
  }
  if (elements <= static_cast<double>(most)) return absl::OkStatus();
  return Refusal("a tensor of ", Describe(shape), " is over the limit of ", most, " elements");
}

std::string Describe(const Shape& shape) { return shape.empty() ? "a scalar" : ShapeName(shape); }

int64_t SizeOf(ElementType type) {
  constexpr std::array<int64_t, 12> kSizes = {2, 2, 4, 8, 1, 1, 2, 2, 4, 4, 8, 8};
  return kSizes[static_cast<int>(type)];
}

absl::StatusOr<Array> ReadArray(const File& file, int64_t offset, int64_t length, ElementType type,
                                const Shape& shape, Allowance& allowance) {
  RETURN_IF_ERROR(Allowance(allowance).Take(shape));
  RETURN_IF_ERROR(CheckLength(type, shape, length));
  ASSIGN_OR_RETURN(const std::string bytes, file.Read(offset, length));
  return DecodeArray(type, shape, bytes, allowance);
}

absl::StatusOr<Array> DecodeArray(ElementType type, const Shape& shape, absl::string_view bytes,
                                  Allowance& allowance) {
  RETURN_IF_ERROR(allowance.Take(shape));
  RETURN_IF_ERROR(CheckLength(type, shape, std::ssize(bytes)));
  Array array = DecodeAs(type, shape, bytes);
  array.stored = type;
  return array;
}

}  // namespace zooparity
