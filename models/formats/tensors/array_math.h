#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_ARRAY_MATH_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_ARRAY_MATH_H_

#include <functional>
#include <span>
#include <vector>

#include "core/program/axis_map.h"
#include "models/formats/tensors/array.h"

// What folding a model's constants needs. The caller has checked the arguments, and has counted the
// result against its allowance.

namespace zooparity {

// NumPy's rule.
absl::StatusOr<Shape> BroadcastShape(const Shape& a, const Shape& b);

// With axes of length 1 in front.
Shape Ranked(const Shape& shape, size_t rank);

// The elements before one axis, along it, and after it: a shape of three axes.
Shape Around(const Shape& shape, int axis);

Array Expanded(const Array& array, const Shape& shape);
Array Transposed(const Array& array, std::span<const int> order);
Array Picked(const Array& array, int axis, const Picks& picks);
// `shape` is that of the result.
Array Joined(const std::vector<Array>& parts, int axis, const Shape& shape);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_ARRAY_MATH_H_
