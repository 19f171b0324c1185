#include "models/formats/tensors/array_math.h"

#include <algorithm>

#include "core/base/refusal.h"

namespace zooparity {
namespace {

template <typename Number>
auto Gathered(const std::shared_ptr<const std::vector<Number>>& values, const Shape& shape,
              const Shape& strides) {
  if (!values) return values;
  auto gathered = std::make_shared<std::vector<Number>>(ElementCount(shape));
  ForEachStrided(shape, strides,
                 [&](int64_t to, int64_t from) { (*gathered)[to] = (*values)[from]; });
  return std::shared_ptr<const std::vector<Number>>(gathered);
}

Array Strided(const Array& array, const Shape& shape, const Shape& strides) {
  return {shape, Gathered(array.floats, shape, strides), Gathered(array.integers, shape, strides)};
}

}  // namespace

absl::StatusOr<Shape> BroadcastShape(const Shape& a, const Shape& b) {
  Shape shape = Ranked(a, std::max(a.size(), b.size()));
  const Shape other = Ranked(b, shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) shape[axis] = other[axis];
  }
  if (!BroadcastsTo(other, shape))
    return Refusal("cannot combine ", Describe(a), " with ", Describe(b));
  return shape;
}

Shape Ranked(const Shape& shape, size_t rank) {
  Shape ranked(rank - std::min(rank, shape.size()), 1);
  ranked.insert(ranked.end(), shape.begin(), shape.end());
  return ranked;
}

Shape Around(const Shape& shape, int axis) {
  const std::span<const int64_t> lengths = shape;
  return {ElementCount(lengths.first(axis)), shape[axis], ElementCount(lengths.subspan(axis + 1))};
}

Array Expanded(const Array& array, const Shape& shape) {
  const Shape own = Ranked(array.shape, shape.size());
  Shape strides = StridesOf(own);
  for (size_t axis = 0; axis < own.size(); ++axis) strides[axis] *= own[axis] == 1 ? 0 : 1;
  return Strided(array, shape, strides);
}

Array Transposed(const Array& array, std::span<const int> order) {
  return Strided(array, Permuted(array.shape, order), Permuted(StridesOf(array.shape), order));
}

Array Picked(const Array& array, int axis, const Picks& picks) {
  const int64_t length = array.shape[axis], inner = Around(array.shape, axis)[2];
  Shape shape = array.shape;
  shape[axis] = std::ssize(picks);
  return Array::Make(shape, array.integral(), [&](int64_t i) {
    const int64_t outer = i / inner / shape[axis], pick = picks[i / inner % shape[axis]];
    return pick == kNoSource ? 0 : array[(outer * length + pick) * inner + i % inner];
  });
}

Array Joined(const std::vector<Array>& parts, int axis, const Shape& shape) {
  const int64_t inner = Around(shape, axis)[2];
  return Array::Make(shape, std::ranges::all_of(parts, &Array::integral), [&](int64_t i) {
    int64_t position = i / inner % shape[axis];
    auto part = parts.begin();
    while (position >= part->shape[axis]) position -= part++->shape[axis];
    return (*part)[(i / inner / shape[axis] * part->shape[axis] + position) * inner + i % inner];
  });
}

}  // namespace zooparity
