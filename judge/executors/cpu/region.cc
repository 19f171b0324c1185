#include "judge/executors/cpu/region.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "core/program/formats.h"
#include "judge/bounds/digest.h"
#include "judge/bounds/storage.h"
#include "judge/executors/cpu/region_values.h"

// docs/internals/compiled.md explains the method.

namespace zooparity::audit {
namespace {

using region::BoundedArray;
using region::kElementsPerTip;
using region::kLargestTallied;

// One output against its values, with the elements that cannot be subtracted taken out.
struct Comparison {
  Comparison(const Recorded& output, const BoundedArray& values) : recorded(output.values()) {
    const NumberFormat& format = FormatOf(output.type());
    expected.exact.resize(output.size());
    expected.bound.resize(output.size());
    const region::Format storage(output.type());
    for (int64_t i = 0; i < output.size(); ++i) {
      const auto [exact, bound] = values[i];
      if (std::abs(recorded[i]) + std::abs(exact) + bound < kLargestTallied) {
        expected.Set(i, storage.AsStored(values[i]));
      } else {
        SetAside(format, i, values[i]);
      }
    }
  }

  void SetAside(const NumberFormat& format, int64_t i, BoundedValue value) {
    double& own = recorded[i];
    const auto [exact, bound] = value;
    const bool has_overflowed =
        std::isinf(own) && own * exact > 0 && std::abs(exact) + bound >= format.largest;
    const bool is_right = own == exact || (std::isnan(own) && std::isnan(exact)) ||
                          has_overflowed || std::abs(own / exact - 1) < 0x1p-8 * (bound > 0);
    // Whether a NaN survives a maximum or a product with zero is a matter of convention.
    if (is_right || std::isnan(exact) || !(bound < kLargestTallied)) {
      (std::isfinite(own + exact) ? unbounded : undecided) += !is_right;
      own = 0;
    } else {
      expected.Set(i, {std::clamp(exact, -kLargestTallied, kLargestTallied), 0});
      if (std::isfinite(own)) own = std::clamp(own, -kLargestTallied / 2, kLargestTallied / 2);
    }
  }

  bool IsBeyond(int64_t i) const {
    return !(std::abs(recorded[i] - expected.exact[i]) <= expected.bound[i]);
  }

  Values recorded;
  Expectation expected{0, {0, 1}, nullptr};
  // Elements that differ from their exact values, where one of the two is not finite.
  int64_t undecided = 0;
  // Those that differ where the bound is infinite, as it is beside a pole.
  int64_t unbounded = 0;
};

Assessment LeftUnchecked(int output, std::string reason) {
  return {.output = output, .has_no_rule = true, .unchecked_reason = std::move(reason)};
}

// The elements that only a tipped choice excuses, and that are far from their exact values.
int64_t CountTipped(const Comparison& plain, double unit) {
  const Values& exact = plain.expected.exact;
  double squares = 0;
  for (const double value : exact) squares += value * value;
  const double rms = std::sqrt(squares / static_cast<double>(exact.size())),
               trust = unit == 0 ? 0 : std::clamp(64 * unit, 0x1p-8, 0x1p-3);
  int64_t tipped = 0;
  for (int64_t i = 0; i < std::ssize(exact); ++i) {
    tipped += plain.IsBeyond(i) && !(std::abs(plain.recorded[i] - exact[i]) <=
                                     trust * std::max(std::abs(exact[i]), rms));
  }
  return tipped;
}

class RegionAudit {
 public:
  RegionAudit(const Recording& recording, const Evidence& evidence)
      : recording_(recording), evidence_(evidence) {
    // Overflows are settled element by element.
    rounding_.largest = std::numeric_limits<double>::infinity();
  }

  Assessment OfOutput(int output, const BoundedArray& values) {
    const Recorded& recorded = evidence_.outputs[output];
    if (!IsReadExactly(recorded))
      return LeftUnchecked(output, "its integers are too large for fp64");
    Comparison comparison(recorded, values);
    Assessment assessment = Measure(output, comparison);
    int64_t tipped = comparison.unbounded;
    if (assessment.IsFault() || comparison.undecided > 0) {
      tipped += CountTipped(comparison, FormatOf(recorded.type()).unit());
      if (!with_tips_) with_tips_ = RegionValues(evidence_, /*tips=*/true);
      comparison = Comparison(recorded, (*with_tips_)[output]);
      assessment = Measure(output, comparison);
    }
    if (assessment.IsFault()) {
      assessment.worst_exact = values[assessment.worst].exact;
      assessment.pattern = FindPattern(Recorded(recorded.shape(), comparison.recorded),
                                       recording_.tensor(evidence_.operation.outputs(output)),
                                       comparison.expected, rounding_);
      // A 16-bit or discrete result has few bits, which is then no sign of a narrower format.
      if (assessment.pattern.kind == v1::ERROR_PATTERN_NARROWER_FORMAT &&
          (IsNarrow(recorded.type()) || !FormatOf(recorded.type()).is_float()))
        assessment.pattern.kind = v1::ERROR_PATTERN_SCATTERED;
      return assessment;
    }
    if (comparison.undecided > 0)
      return LeftUnchecked(output,
                           "its rules cannot tell what is right where a value is not finite");
    if (tipped > recorded.size() / kElementsPerTip)
      return LeftUnchecked(output, "rounding could tip a choice in too many of its elements");
    return assessment;
  }

 private:
  Assessment Measure(int output, const Comparison& comparison) const {
    const Recorded& recorded = evidence_.outputs[output];
    Assessment assessment = AssessAsGiven(Recorded(recorded.shape(), comparison.recorded),
                                          comparison.expected, rounding_);
    assessment.output = output;
    assessment.fingerprint = DigestOf(recorded);
    return assessment;
  }

  const Recording& recording_;
  const Evidence& evidence_;
  Rounding rounding_ = evidence_.rounding;
  // Worked out only if a result needs them.
  std::optional<std::vector<BoundedArray>> with_tips_;
};

}  // namespace

std::vector<Assessment> AssessRegion(const Recording& recording, const Evidence& evidence) {
  const std::vector<BoundedArray> values = RegionValues(evidence, /*tips=*/false);
  const bool has_exact_inputs = std::ranges::all_of(evidence.inputs, IsReadExactly);
  RegionAudit audit(recording, evidence);
  std::vector<Assessment> assessments;
  assessments.reserve(values.size());
  for (int output = 0; output < std::ssize(values); ++output) {
    assessments.push_back(has_exact_inputs
                              ? audit.OfOutput(output, values[output])
                              : LeftUnchecked(output, "its integers are too large for fp64"));
  }
  return assessments;
}

}  // namespace zooparity::audit
