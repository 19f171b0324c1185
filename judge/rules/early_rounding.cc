#include "judge/rules/early_rounding.h"

#include <algorithm>
#include <cmath>
#include <compare>
#include <numeric>
#include <span>
#include <vector>

#include "core/program/formats.h"
#include "judge/bounds/storage.h"
#include "judge/rules/pooling.h"
#include "judge/rules/windows.h"

namespace zooparity::audit {
namespace {

// All of these are in units of the format. The first limits the result's relative L2 error.
constexpr double kMostError = 4;
// Normal noise of that size has a typical excess of 5, and real noise has a longer tail.
constexpr double kMostTypicalExcess = 8;

// A second rounding costs up to 2 units, however rare it is. The largest of 10^7 normal errors is 4
// typical ones, and partial sums vary threefold among elements of one size.
double MostExcess(double typical) { return 2 + 12 * typical; }

bool HasPartialSums(const Operation& operation) {
  switch (operation.opcode()) {
    case CONVOLUTION:
    case CONVOLUTION_BACKWARD_DATA:
    case CONVOLUTION_BACKWARD_WEIGHTS:
    case FUSED_CONVOLUTION:
    case TRANSPOSED_CONVOLUTION:
    case DENSE:
    case DENSE_BACKWARD_DATA:
    case DENSE_BACKWARD_WEIGHTS:
    case MATRIX_PRODUCT:
    case MATRIX_PRODUCT_ADD:
    case AVERAGE_POOL:
    case REDUCE_SUM:
      return true;
    case AVERAGE_POOL_BACKWARD:
    case MAX_POOL_BACKWARD:
      return Overlap(operation) > 1;
    case WEIGHTED_SUM:
      return operation.inputs_size() > 2;
    default:
      return false;
  }
}

// What the rule would expect of a kernel that rounds each partial sum to `format`.
Expectation WithNarrowSums(const Evidence& evidence, Expectation expected,
                           const NumberFormat& format) {
  if (evidence.operation.opcode() == MAX_POOL_BACKWARD)
    return MaxPoolGradient(evidence, format.unit());
  const double widening = format.unit() / evidence.rounding.unit, underflow = format.StepAt(0);
  for (double& bound : expected.bound) bound = widening * bound + underflow;
  return expected;
}

double Norm(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

// A sum of errors, which cancel if they are noise.
class Balance {
 public:
  void Add(double error) {
    sum_ += error;
    magnitudes_ += std::abs(error);
    squares_ += error * error;
  }

  // A mean in which each error counts by its size, so that many tiny ones do not dilute it.
  double Typical() const { return Share(squares_, magnitudes_); }
  bool IsOneSided() const { return std::abs(sum_) == magnitudes_; }
  // By too much to ignore, and by five deviations more than random signs would.
  bool Leans() const { return std::abs(sum_) > std::max(magnitudes_ / 4, 5 * std::sqrt(squares_)); }

 private:
  double sum_ = 0, magnitudes_ = 0, squares_ = 0;
};

// An element's excess is the part of its error that storing it does not explain, in units of the
// format at the element's scale. That scale is the largest of its value, the value that its terms
// make likely, and the result's RMS.
class Excesses {
 public:
  Excesses(const Recorded& recorded, const Values& exact, const Values& bounds) {
    const NumberFormat& format = FormatOf(recorded.type());
    const double norm = Norm(exact), value_per_bound = Share(norm, Norm(bounds));
    rms_ = norm / std::sqrt(static_cast<double>(exact.size()));
    // Subnormal numbers are rounded as coarsely as the smallest normal one.
    const double least_scale = std::max(rms_, std::ldexp(1, format.least_exponent));
    const Values& values = recorded.values();
    for (size_t i = 0; i < values.size(); ++i) {
      if (!std::isfinite(values[i])) continue;
      const double scale = std::max({std::abs(exact[i]), value_per_bound * bounds[i], least_scale}),
                   room = RoundingRoom(recorded.type(), values[i], exact[i]),
                   error = values[i] - exact[i],
                   excess = (error - std::clamp(error, -room, room)) / (format.unit() * scale);
      largest_scale_ = std::max(largest_scale_, scale);
      non_zero_ += exact[i] != 0;
      if (excess == 0) continue;
      excesses_.push_back({static_cast<float>(std::abs(excess)), static_cast<float>(excess),
                           static_cast<float>(excess * exact[i] / scale)});
    }
    std::sort(excesses_.begin(), excesses_.end());
    worst_ = excesses_.empty() ? 0 : excesses_.back().size;
  }

  // The largest are left out of what the worst is measured against, or they would hide each other.
  bool AreGross() const {
    const auto bulk = std::span(excesses_).first(excesses_.size() - excesses_.size() / 64);
    return BalanceOf(excesses_, &Excess::size).Typical() > kMostTypicalExcess ||
           worst_ > MostExcess(BalanceOf(bulk, &Excess::size).Typical());
  }

  // A kernel rounds all its sums alike. If that can cost one element x units, then it costs a share
  // of about x of them something like it. This asks for far less, and for no more than four.
  bool AreFew() const {
    const auto alike = std::ranges::count_if(
        excesses_, [&](const Excess& excess) { return excess.size >= worst_ / 8; });
    return static_cast<double>(alike) < std::min(4.0, worst_ * non_zero_ / 128);
  }

  // A constant factor makes every element err outwards or inwards, and a sum that stalls inwards.
  // An offset of less than a unit is what rounding before a small bias gives.
  bool AreBiased() const {
    const bool are_many = static_cast<double>(excesses_.size()) >= std::min(16.0, 0.75 * non_zero_);
    // A flat plane repeats one error, which is no further evidence.
    std::vector<Excess> distinct = excesses_;
    distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
    const Balance gain = BalanceOf(distinct, &Excess::outwards),
                  offset = BalanceOf(distinct, &Excess::upwards);
    return gain.Leans() || (are_many && gain.IsOneSided()) ||
           (offset.Leans() && offset.Typical() > 1);
  }

  // The error in one element, in units at the result's RMS, that would surely be gross.
  double SurelyGross() const {
    return (MostExcess(kMostTypicalExcess) + worst_) * largest_scale_ / rms_;
  }

 private:
  struct Excess {
    auto operator<=>(const Excess&) const = default;

    float size, upwards;
    // Away from zero, and weighted by the exact value's share of the scale.
    float outwards;
  };

  static Balance BalanceOf(std::span<const Excess> excesses, float Excess::*part) {
    Balance balance;
    for (const Excess& excess : excesses) balance.Add(excess.*part);
    return balance;
  }

  double rms_ = 0, largest_scale_ = 0;
  // The number of elements whose exact value is not zero.
  double non_zero_ = 0;
  // Those that are not zero, the smallest first.
  std::vector<Excess> excesses_;
  double worst_ = 0;
};

}  // namespace

std::optional<Assessment> AsRoundedEarly(const Evidence& evidence, const Expectation& expected,
                                         const Assessment& strict) {
  const Recorded& recorded = evidence.outputs[expected.output];
  if (!IsNarrow(recorded.type()) || strict.outcome != v1::AUDIT_OUTCOME_BEYOND_BOUND ||
      !HasPartialSums(evidence.operation))
    return std::nullopt;
  const NumberFormat& format = FormatOf(recorded.type());
  const double most_error = kMostError * format.unit();
  if (!(strict.relative_error <= most_error)) return std::nullopt;

  const Expectation narrow = WithNarrowSums(evidence, expected, format);
  // The strict assessment has shown that any infinity in it is a true overflow.
  const bool has_overflowed =
      std::ranges::any_of(recorded.values(), [](double value) { return std::isinf(value); });
  const Assessment relaxed = Assess(recorded, narrow, evidence.rounding);
  const Excesses excesses(recorded, narrow.exact, expected.bound);
  // Few pixels are the maximum of three windows, and their bounds say which.
  const bool may_be_few = evidence.operation.opcode() == MAX_POOL_BACKWARD;
  if (!(relaxed.ratio <= 1) || excesses.AreGross() || excesses.AreBiased() ||
      (excesses.AreFew() && !may_be_few))
    return std::nullopt;

  Assessment observed = strict;
  observed.outcome = has_overflowed ? v1::AUDIT_OUTCOME_OVERFLOWED : v1::AUDIT_OUTCOME_WITHIN_BOUND;
  observed.rounded_early = !has_overflowed;
  observed.strict_ratio = strict.ratio;
  observed.ratio = strict.relative_error / most_error;
  // A fault may have to undo the error that is there, and is itself rounded.
  observed.smallest_scale = most_error + strict.relative_error + 2 * format.unit();
  observed.smallest_element =
      (excesses.SurelyGross() + 2) * format.unit() + strict.smallest_element;
  return observed;
}

}  // namespace zooparity::audit
