#ifndef ZOOPARITY_JUDGE_RULES_MOVEMENT_H_
#define ZOOPARITY_JUDGE_RULES_MOVEMENT_H_

#include <algorithm>
#include <numeric>
#include <vector>

#include "judge/rules/primitives.h"

// Copies are exact: their bound is zero.

namespace zooparity::audit::movement {

// A concatenation starts at channel 0, and a slice has one input.
template <typename E, bool kIsSlice>
void CopyOfChannels(E& e, const EvidenceFor<E>& evidence) {
  const auto copy = [] ZOOPARITY_KERNEL(double x) { return BoundedValue{x, 0}; };
  const int64_t first = kIsSlice ? evidence.attributes().first_channel() : 0;
  e.Expect(0, kWorstCase, e.SideBySide(evidence.inputs, first, copy));
}

// The host reads a view by whole tiles, which is several times as quick as by single elements.
template <typename E>
void ExpectView(E& e, const typename E::Operand& view) {
  e.Expect(0, kWorstCase, e.Elementwise([](double x) { return BoundedValue{x, 0}; }, view));
}

template <typename E>
void Reshape(E& e, const EvidenceFor<E>& evidence) {
  if constexpr (E::kIsHost) {
    if (const auto same = evidence.inputs[0].Reshaped(evidence.outputs[0].shape()))
      return ExpectView(e, *same);
  }
  const auto x = e.Elements(evidence.inputs[0]);
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    return BoundedValue{x[at.index], 0};
  });
}

template <typename E>
void Transpose(E& e, const EvidenceFor<E>& evidence) {
  const Shape from = evidence.inputs[0].shape().axes();
  std::vector<int> order(from.size());
  std::iota(order.begin(), order.end(), 0);
  const auto& permutation = evidence.attributes().permutation();
  std::copy(permutation.begin(), permutation.end(), order.begin());
  if constexpr (E::kIsHost) {
    if (order.size() == 4)
      return ExpectView(e, evidence.inputs[0].Permuted({order[0], order[1], order[2], order[3]}));
  }
  const Shape to = Permuted(from, order), strides = Permuted(StridesOf(from), order);

  Indices sources;
  ForEachStrided(Shape(to.begin() + 2, to.end()), Shape(strides.begin() + 2, strides.end()),
                 [&](int64_t /*pixel*/, int64_t source) { sources.push_back(source); });
  const int64_t* const of_pixels = e.Constant(sources);
  const int64_t of_sample = strides[0], of_channel = strides[1];
  const auto x = e.Elements(evidence.inputs[0]);
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    return BoundedValue{x[at.sample * of_sample + at.channel * of_channel + of_pixels[at.pixel]],
                        0};
  });
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[CONCAT] = {CopyOfChannels<E, false>};
  rules[SLICE] = {CopyOfChannels<E, true>};
  rules[RESHAPE] = {Reshape<E>};
  rules[TRANSPOSE] = {Transpose<E>};
}

}  // namespace zooparity::audit::movement

#endif  // ZOOPARITY_JUDGE_RULES_MOVEMENT_H_
