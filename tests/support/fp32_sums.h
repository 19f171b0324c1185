#ifndef ZOOPARITY_TESTS_SUPPORT_FP32_SUMS_H_
#define ZOOPARITY_TESTS_SUPPORT_FP32_SUMS_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <random>
#include <span>
#include <vector>

// The orders in which healthy fp32 kernels add, for tests of bounds.

namespace zooparity {

using Floats = std::vector<float>;

enum class SumOrder { kForwards, kBackwards, kShuffled, kInLanes, kPairwise };

inline constexpr std::array kSumOrders = {SumOrder::kForwards, SumOrder::kBackwards,
                                          SumOrder::kShuffled, SumOrder::kInLanes,
                                          SumOrder::kPairwise};

inline float PairwiseSum(std::span<const float> terms) {
  const size_t half = terms.size() / 2;
  return half == 0 ? terms[0] : PairwiseSum(terms.first(half)) + PairwiseSum(terms.subspan(half));
}

inline float SumIn(SumOrder order, Floats terms) {
  if (order == SumOrder::kPairwise) return PairwiseSum(terms);
  if (order == SumOrder::kBackwards) std::ranges::reverse(terms);
  if (order == SumOrder::kShuffled) std::ranges::shuffle(terms, std::minstd_rand(terms.size()));
  Floats lanes(order == SumOrder::kInLanes ? 8 : 1);
  for (size_t i = 0; i < terms.size(); ++i) lanes[i % lanes.size()] += terms[i];
  return PairwiseSum(lanes);
}

// The sum of term(i) for each i below `count`.
template <typename Term>
float SumIn(SumOrder order, int64_t count, const Term& term) {
  Floats terms(count);
  for (int64_t i = 0; i < count; ++i) terms[i] = term(i);
  return SumIn(order, std::move(terms));
}

// Nearly normal, and the same with any standard library.
inline Floats DrawFloats(std::mt19937& engine, int64_t count, double mean = 0,
                         double deviation = 1) {
  Floats values(count);
  for (float& value : values) {
    double sum = -3;
    for (int i = 0; i < 3; ++i) sum += static_cast<double>(engine()) * 0x1p-31;
    value = static_cast<float>(mean + deviation * sum);
  }
  return values;
}

inline Floats Scaled(Floats values, double factor) {
  for (float& value : values) value = static_cast<float>(value * factor);
  return values;
}

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_FP32_SUMS_H_
