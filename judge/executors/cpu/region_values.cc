#include "judge/executors/cpu/region_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "judge/executors/cpu/executor.h"
#include "judge/rules/sums.h"

namespace zooparity::audit {
namespace {

using region::Arithmetic;
using region::PositionIn;
using region::Scatter;
using region::Walk;

// The machine of judge/rules/region_nodes.h.
class Machine : public CpuExecutor {
 public:
  explicit Machine(const Evidence& evidence) : CpuExecutor(evidence), evidence_(evidence) {}

  static region::BoundedArray Allocate(int64_t count) {
    return std::make_unique_for_overwrite<BoundedValue[]>(count);
  }

  const double* Input(int place) const { return evidence_.inputs[place].values().data(); }

  template <size_t kWalks, typename Visit>
  static void ForEachPosition(const Shape& shape, const std::array<Walk, kWalks>& walks,
                              const Visit& visit) {
    // Axes of length 1 would only shorten the inner loop.
    int inner = std::max(static_cast<int>(shape.size()) - 1, 0);
    while (inner > 0 && shape[inner] == 1) --inner;
    const int64_t length = shape.empty() ? 1 : shape[inner], count = ElementCount(shape);
    std::array<int64_t, kWalks> first{}, step{};
    for (size_t w = 0; w < kWalks; ++w) {
      first[w] = walks[w].offset;
      step[w] = shape.empty() ? 0 : walks[w].strides[inner];
    }
    Shape at(inner);
    for (int64_t row = 0; row < count; row += length) {
      std::array<int64_t, kWalks> positions = first;
      for (int64_t i = 0; i < length; ++i) {
        visit(row + i, positions);
        for (size_t w = 0; w < kWalks; ++w) positions[w] += step[w];
      }
      for (int axis = inner - 1; axis >= 0; --axis) {
        const bool wraps = ++at[axis] == shape[axis];
        for (size_t w = 0; w < kWalks; ++w)
          first[w] += walks[w].strides[axis] * (wraps ? 1 - shape[axis] : 1);
        if (!wraps) break;
        at[axis] = 0;
      }
    }
  }

  static void WillWriteAlong(const Shape& /*shape*/, const Walk& /*walk*/) {}

  const BoundedValue* LongSums(const BoundedValue* terms, int64_t count, int64_t length,
                               const Rounding& rounding) {
    Values finite(count * length);
    for (size_t i = 0; i < finite.size(); ++i)
      finite[i] = std::isfinite(terms[i].exact) ? terms[i].exact : 0;
    // An executor keeps its arrays for as long as it lives.
    CpuExecutor executor(evidence_);
    const BoundedValue* const sums =
        SumsOfElements(executor, Recorded(Nchw({1, count, length}), std::move(finite)),
                       Nchw({1, count}), rounding);
    long_sums_.assign(sums, sums + count);
    return long_sums_.data();
  }

  // Of several values for one position, any may stay.
  static void Put(const Scatter& scatter) {
    const auto [results, size, indices, values, count] = scatter;
    std::vector<bool> is_written(size);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = PositionIn(size, indices[i]);
      results[at] = is_written[at] ? Arithmetic::Either(values[i], results[at]) : values[i];
      is_written[at] = true;
    }
  }

  // The terms come in any order, and each partial sum is stored in `type`.
  static void AddAt(const Scatter& scatter, DataType type) {
    const auto [results, size, indices, values, count] = scatter;
    std::vector<Pair> magnitudes_and_counts(size);
    for (int64_t i = 0; i < size; ++i)
      magnitudes_and_counts[i] = {std::abs(results[i].exact) + results[i].bound, 0};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t at = PositionIn(size, indices[i]);
      const double magnitude = std::abs(values[i].exact) + values[i].bound;
      results[at] += values[i];
      magnitudes_and_counts[at].Join({magnitude, magnitude > 0 ? 1.0 : 0});
    }
    const Arithmetic arithmetic(type, /*tips=*/false);
    const NumberFormat& format = FormatOf(type);
    const double tiny = format.is_float() ? std::ldexp(1, format.least_exponent) : 0;
    for (int64_t i = 0; i < size; ++i) {
      const auto [magnitude, terms] = magnitudes_and_counts[i];
      if (terms > 0) results[i].bound += (terms + 1) * (format.unit() * magnitude + tiny);
      results[i] = arithmetic.Settled(results[i]);
    }
  }

 private:
  const Evidence& evidence_;
  std::vector<BoundedValue> long_sums_;
};

}  // namespace

std::vector<region::BoundedArray> RegionValues(const Evidence& evidence, bool tips) {
  Machine machine(evidence);
  return region::Evaluate(machine, evidence.attributes().region(), tips);
}

}  // namespace zooparity::audit
