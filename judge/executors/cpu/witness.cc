#include "judge/executors/cpu/witness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "core/program/formats.h"
#include "judge/bounds/digest.h"
#include "judge/bounds/storage.h"

// docs/internals/witness.md explains the limits.

namespace zooparity::audit {
namespace {

constexpr double kNudgeUnits = 4;
constexpr double kFp32Unit = 0x1p-24;
// The chance that a healthy random draw fails.
constexpr double kFalseAlarmRate = 1e-9;
// Rounding may tip a discrete choice in one element of so many, and the result still passes.
constexpr int64_t kElementsPerTip = 64;
// A value this large that came out right may be a mask, and says nothing of the other elements.
constexpr double kLeastMask = 4096;
// Above this, a square overflows in fp32.
constexpr double kLargestSafeValue = 0x1p63;
// Under simulated rounding: how many times its bound the error of one element may be.
constexpr double kSimulatedLimit = 5;

// How many times its bound an error may be. A 16-bit kernel computes in fp32, and so errs by few of
// its own units. Libraries approximate some functions to only 12 digits in fp64.
double LimitFor(double unit) {
  if (unit > kFp32Unit) return 10;
  return unit == kFp32Unit ? 0x1p10 : 0x1p20;
}

// The largest relative error that a spread can excuse.
double TrustFor(double unit) { return std::clamp(64 * unit, 0x1p-8, 0x1p-3); }

// The three arrays of one result, with the elements that cannot be subtracted taken out.
struct Elements {
  Values recorded, exact, spread;
  // Those that differ from the witness where it cannot tell what is right.
  int64_t undecided = 0;
};

bool MayOverflowInside(const Recording& recording, const Operation& operation) {
  for (int input = 2; input < operation.inputs_size(); ++input) {
    const Recorded operand(recording, operation.inputs(input));
    if (std::ranges::any_of(operand.values(), [](double value) {
          return std::isfinite(value) && std::abs(value) > kLargestSafeValue;
        }))
      return true;
  }
  return false;
}

// Many kernels for f16 keep their partial sums in that format. Those are a few times as large as
// the results, or as the root of the squared terms, which the spread measures.
class PartialSums {
 public:
  PartialSums(const Elements& all, const Operation& operation, DataType type)
      : unit_(operation.attributes().witness().unit()) {
    // A norm does so even for the gradients of fp32 weights.
    const bool is_norm_of_f16 =
        operation.family().ends_with("_norm") && unit_ == FormatOf(DATA_TYPE_F16).unit();
    applies_ =
        (type == DATA_TYPE_F16 || is_norm_of_f16) && operation.attributes().witness().terms() > 1;
    if (!applies_) return;
    double squares = 0;
    for (const double exact : all.exact) squares += std::isfinite(exact) ? exact * exact : 0;
    rms_ = std::sqrt(squares / static_cast<double>(all.exact.size()));
  }

  bool MayOverflow(double exact, double spread) const {
    return applies_ && std::abs(exact) + 4 * std::max(rms_, spread / (kNudgeUnits * unit_)) >=
                           FormatOf(DATA_TYPE_F16).largest;
  }

 private:
  bool applies_;
  double unit_, rms_ = 0;
};

Elements FiniteElementsOf(const Recording& recording, const Operation& operation,
                          const Recorded& output) {
  Elements all{output.values(), Recorded(recording, operation.inputs(0)).values(),
               Recorded(recording, operation.inputs(1)).values()};
  const double largest = FormatOf(output.type()).largest;
  const PartialSums sums(all, operation, output.type());
  std::optional<bool> may_overflow;
  for (int64_t i = 0; i < output.size(); ++i) {
    double &own = all.recorded[i], &exact = all.exact[i], &spread = all.spread[i];
    // The tally squares its values.
    if (std::abs(own) + std::abs(exact) + std::abs(spread) < 0x1p500) continue;
    const bool has_overflowed =
        (std::isinf(own) && own * exact > 0 && std::abs(exact) + spread >= largest) ||
        (!std::isfinite(own) && std::isfinite(spread) && sums.MayOverflow(exact, spread));
    const bool is_right = own == exact || (std::isnan(own) && std::isnan(exact)) ||
                          has_overflowed || std::abs(own / exact - 1) < 0x1p-40;
    bool is_known = std::isfinite(spread) && !std::isnan(exact);
    if (!is_right && is_known && !std::isfinite(own)) {
      if (!may_overflow) may_overflow = MayOverflowInside(recording, operation);
      is_known = !*may_overflow && (!std::isfinite(exact) || std::abs(exact) <= largest / 4);
    }
    const double unit = operation.attributes().witness().unit();
    if (!std::isfinite(spread) && std::isfinite(exact) &&
        std::abs(own - exact) <= LimitFor(unit) * unit * std::abs(exact)) {
      spread = 0;
    } else if (is_right || !is_known) {
      all.undecided += !is_right;
      own = exact = spread = 0;
    } else {
      exact = std::clamp(exact, -0x1p500, 0x1p500);
      spread = 0;
    }
  }
  return all;
}

// What the elements of a result have in common.
struct Scales {
  // The size of a typical element.
  double typical = 0;
  // An element's spread is from few runs, and may be small by chance. So each bound gets this too.
  // It leaves out the jumps of a few elements, which would otherwise excuse all the others.
  double pooled = 0;
};

double MedianOf(Values values) {
  const auto median = values.begin() + (std::ssize(values) - 1) / 2;
  std::ranges::nth_element(values, median);
  return *median;
}

bool MayBeMask(const Elements& all, size_t i, double unit) {
  const double size = std::abs(all.exact[i]);
  return size >= kLeastMask && std::abs(all.recorded[i] - all.exact[i]) <= unit * size;
}

Scales ScalesOf(const Elements& all, const Values& bounds, const Witness& witness) {
  const double unit = witness.unit();
  Values kept, sizes;
  double exacts = 0, squares = 0;
  for (size_t i = 0; i < bounds.size(); ++i) {
    const double size = std::abs(all.exact[i]);
    if (MayBeMask(all, i, unit) || bounds[i] == 0) continue;
    kept.push_back(bounds[i]);
    sizes.push_back(size);
    exacts += size * size;
    squares += bounds[i] * bounds[i];
  }
  if (kept.empty()) return {};
  // Without a sum, a large element has no part in any other, and must not excuse them.
  if (witness.terms() == 0) return {MedianOf(std::move(sizes)), MedianOf(std::move(kept))};
  const auto count = static_cast<double>(kept.size());
  const double rms = std::sqrt(exacts / count);
  return {rms, std::max(MedianOf(std::move(kept)),
                        std::min(std::sqrt(squares / count), 8 * unit * rms))};
}

// The most that each element may be off, and how many are off by more than can be trusted.
struct Allowances {
  Values most;
  int64_t doubtful = 0;
  // If all the elements together have a limit too: their error as a share of it.
  double joint_ratio = 0;
};

// For each element, the largest mean of the bounds along any axis through it. A row or a column
// may have larger terms than the rest, and an element's own spread is from too few runs to tell.
Values PooledAlongAxes(const Elements& all, const Values& bounds, const Tensor& tensor,
                       double unit) {
  const int64_t size = std::ssize(bounds);
  Values pooled(size);
  int64_t stride = size;
  for (const int64_t length : tensor.shape()) {
    stride /= length;
    Values sums(size / length);
    const auto line = [&](int64_t i) { return i / (stride * length) * stride + i % stride; };
    for (int64_t i = 0; i < size; ++i) sums[line(i)] += MayBeMask(all, i, unit) ? 0 : bounds[i];
    for (int64_t i = 0; length > 1 && i < size; ++i)
      pooled[i] = std::max(pooled[i], sums[line(i)] / static_cast<double>(length));
  }
  return pooled;
}

// The RMS of the errors, each in units of its bound, may be 1. With few elements little averages
// out, so there is room for one of them at its own limit.
double JointRatio(const Elements& all, const Values& most) {
  double squares = 0, count = 0;
  for (size_t i = 0; i < most.size(); ++i) {
    if (all.recorded[i] == 0 && all.exact[i] == 0) continue;
    const double share = kSimulatedLimit * (all.recorded[i] - all.exact[i]) / most[i];
    squares += share * share;
    ++count;
  }
  return std::sqrt(squares) / (std::sqrt(count) + kSimulatedLimit);
}

Allowances ForRealNumbers(const Elements& all, const Witness& witness, const Tensor& tensor) {
  const DataType type = tensor.type();
  const bool is_simulated = witness.simulates_rounding();
  const double unit = witness.unit(), limit = is_simulated ? kSimulatedLimit : LimitFor(unit);
  const double stored_unit = FormatOf(type).unit();
  Values bounds(all.exact.size());
  for (size_t i = 0; i < bounds.size(); ++i) {
    const double size = std::abs(all.exact[i]);
    bounds[i] = is_simulated ? std::max(all.spread[i], stored_unit * size)
                             : all.spread[i] / kNudgeUnits + unit * size;
  }
  const Scales scales = ScalesOf(all, bounds, witness);
  const Values nearby = is_simulated ? PooledAlongAxes(all, bounds, tensor, unit) : Values();
  // Equal terms all round the same way, which no nudge imitates.
  const double drift = witness.terms() * std::min(unit, kFp32Unit) / 2,
               tiny = limit * std::max(0x1p-126, FormatOf(type).StepAt(0));
  Allowances allowances;
  for (size_t i = 0; i < bounds.size(); ++i) {
    const double size = std::abs(all.exact[i]);
    const double pooled = is_simulated ? std::max(scales.pooled, nearby[i]) : scales.pooled;
    bounds[i] = limit * (bounds[i] + pooled) + drift * size + tiny;
    allowances.doubtful +=
        std::abs(all.recorded[i] - all.exact[i]) >
        TrustFor(unit) * std::max({size, scales.typical, witness.reach()}) + tiny;
  }
  if (is_simulated) allowances.joint_ratio = JointRatio(all, bounds);
  allowances.most = std::move(bounds);
  return allowances;
}

Allowances ForDiscreteValues(const Elements& all) {
  Allowances allowances{all.spread};
  for (size_t i = 0; i < all.exact.size(); ++i)
    allowances.doubtful += all.recorded[i] != all.exact[i];
  return allowances;
}

// Hoeffding's inequality, for all the means together.
Allowances ForMeans(const Elements& all, int64_t samples) {
  const double chance = kFalseAlarmRate / static_cast<double>(all.exact.size()),
               radius = std::sqrt(std::log(2 / chance) / (2 * static_cast<double>(samples)));
  Allowances allowances{all.spread};
  for (double& most : allowances.most) most += radius;
  return allowances;
}

Assessment LeftUnchecked(std::string reason) {
  return {.has_no_rule = true, .unchecked_reason = std::move(reason)};
}

}  // namespace

Assessment AssessWitnessed(const Recording& recording, const Operation& operation) {
  const Witness& witness = operation.attributes().witness();
  const Recorded output(recording, operation.outputs(0));
  if (!IsReadExactly(output)) return LeftUnchecked("its integers are too large for fp64");
  const Tensor& tensor = recording.tensor(operation.outputs(0));
  Elements all = FiniteElementsOf(recording, operation, output);
  Allowances allowances = witness.samples() > 0 ? ForMeans(all, witness.samples())
                          : witness.unit() > 0  ? ForRealNumbers(all, witness, tensor)
                                                : ForDiscreteValues(all);

  Expectation expected(0, {0, 1}, nullptr);
  expected.exact = std::move(all.exact);
  expected.bound = std::move(allowances.most);
  const Recorded finite(output.shape(), std::move(all.recorded));
  // Overflows are settled already.
  const Rounding rounding = {.unit = std::max(witness.unit(), 0x1p-53),
                             .largest = std::numeric_limits<double>::infinity()};
  Assessment assessment = AssessAsGiven(finite, expected, rounding);
  assessment.fingerprint = DigestOf(output);
  if (allowances.joint_ratio > assessment.ratio) {
    assessment.ratio = allowances.joint_ratio;
    if (assessment.ratio > 1) assessment.outcome = v1::AUDIT_OUTCOME_BEYOND_BOUND;
  }
  // A count that should be zero, or a draw's mean, is tested in full.
  if (witness.unit() == 0) assessment.zero_within_bound = false;

  if (assessment.IsFault() && witness.may_be_deliberate()) {
    return LeftUnchecked(absl::StrFormat(
        "its gradient is not the derivative of its forward pass, which may be deliberate: a slope "
        "is %.6g by the gradient and %.6g by finite differences",
        assessment.worst_value, assessment.worst_exact));
  }
  if (assessment.IsFault()) {
    assessment.pattern = FindPattern(finite, tensor, expected, rounding);
    // Any 16-bit or discrete result has few bits, which is then no sign of a narrower format.
    if (assessment.pattern.kind == v1::ERROR_PATTERN_NARROWER_FORMAT &&
        (witness.unit() == 0 || witness.unit() > kFp32Unit))
      assessment.pattern.kind = v1::ERROR_PATTERN_SCATTERED;
    assessment.worst_exact = Recorded(recording, operation.inputs(0))[assessment.worst];
    return assessment;
  }
  if (witness.is_second_opinion()) {
    assessment.outcome = v1::AUDIT_OUTCOME_WITHIN_BOUND;
    return assessment;
  }
  if (all.undecided > 0 || assessment.outcome != v1::AUDIT_OUTCOME_WITHIN_BOUND)
    return LeftUnchecked("its witness cannot tell what is right where a value is not finite");
  if (allowances.doubtful > output.size() / kElementsPerTip) {
    return LeftUnchecked(absl::StrFormat(
        "it is off by %.2g of the result, and rounding its inputs could move it as far",
        assessment.relative_error));
  }
  return assessment;
}

}  // namespace zooparity::audit
