#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_ARRAY_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_ARRAY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "core/base/file.h"
#include "core/program/formats.h"
#include "models/graph/graph.h"

namespace zooparity {

// A tensor of a model's file: fp32 or whole numbers, with any number of axes, and perhaps empty.
// Copies share their elements.
struct Array {
  // element(index) gives each, in row-major order.
  template <typename Element>
  static Array Make(const Shape& shape, bool integral, const Element& element) {
    if (integral)
      return {shape, nullptr,
              Generate<int64_t>(shape, [&](int64_t i) { return Whole(element(i)); })};
    return {shape, Generate<float>(shape, element), nullptr};
  }

  static Array OfIntegers(const Shape& shape, std::vector<int64_t> values) {
    return {shape, nullptr, std::make_shared<const std::vector<int64_t>>(std::move(values))};
  }

  static Array Scalar(double value) {
    return Make({}, /*integral=*/false, [=](int64_t /*index*/) { return value; });
  }

  // Cuts off the fraction, and saturates: exporters write the largest int64 for "to the end".
  static int64_t Whole(double value);

  bool integral() const { return integers != nullptr; }
  int64_t size() const { return integral() ? std::ssize(*integers) : std::ssize(*floats); }
  double operator[](int64_t index) const {
    return integral() ? static_cast<double>((*integers)[index]) : (*floats)[index];
  }
  // The same numbers, of the other kind if need be.
  Array As(bool integral) const;
  std::vector<double> Numbers() const;
  // Saturated, as by Whole.
  std::vector<int64_t> WholeNumbers() const;
  bool IsFinite() const;

  Shape shape;
  // One of the two is set.
  SharedValues floats;
  std::shared_ptr<const std::vector<int64_t>> integers;
  // The type that its file has it in.
  DataType stored = DATA_TYPE_F32;

 private:
  template <typename Number, typename Element>
  static auto Generate(const Shape& shape, const Element& element) {
    auto values = std::make_shared<std::vector<Number>>(ElementCount(shape));
    for (int64_t i = 0; i < std::ssize(*values); ++i)
      (*values)[i] = static_cast<Number>(element(i));
    return values;
  }
};

using Arrays = std::map<std::string, Array>;

// A few bytes of a file can ask for any amount of memory, so all that is made for one model is
// counted here first.
class Allowance {
 public:
  Allowance() = default;
  explicit Allowance(int64_t elements) : whole_(elements), left_(elements) {}

  static constexpr int64_t kMostElementsInModel = int64_t{1} << 30;

  // Refuses a shape that is malformed, too large for one tensor, or more than is left.
  absl::Status Take(const Shape& shape);

 private:
  int64_t whole_ = kMostElementsInModel;
  int64_t left_ = kMostElementsInModel;
};

// Refuses more than 8 axes, a negative length, and more than `most` elements. An axis of length 0
// does not excuse the others, so no product of lengths can overflow afterwards.
absl::Status CheckShape(const Shape& shape, int64_t most);

// "4x3x64x64", or "a scalar".
std::string Describe(const Shape& shape);

// From little-endian bytes. Refuses any other number of them than the shape needs.
absl::StatusOr<Array> DecodeArray(DataType type, const Shape& shape, absl::string_view bytes,
                                  Allowance& allowance);

// The same for `length` bytes of a file, which are not read unless they are the right number.
absl::StatusOr<Array> ReadArray(const File& file, int64_t offset, int64_t length, DataType type,
                                const Shape& shape, Allowance& allowance);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_ARRAY_H_
