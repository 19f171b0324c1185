#ifndef ZOOPARITY_JUDGE_BOUNDS_ASSESS_H_
#define ZOOPARITY_JUDGE_BOUNDS_ASSESS_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "judge/bounds/expectation.h"
#include "judge/bounds/pattern.h"
#include "judge/bounds/tally.h"

namespace zooparity::audit {

// One recorded output against its expectation.
struct Assessment {
  v1::AuditOutcome outcome = v1::AUDIT_OUTCOME_UNCHECKED;
  // Which of the operation's outputs.
  int output = 0;
  // The error as a share of what its bound allows: the largest over all its tests.
  double ratio = std::numeric_limits<double>::quiet_NaN();
  double relative_error = std::numeric_limits<double>::quiet_NaN();
  // Zeros would have passed too, so the tensor holds nothing but rounding error.
  bool zero_within_bound = false;
  // As in v1.Audit.
  bool has_no_rule = false;
  bool by_bands = false;
  bool on_gpu = false;
  bool rounded_early = false;
  std::string unchecked_reason;
  // For a result that was rounded early: the ratio that it has under the fp32 bound.
  double strict_ratio = 0;

  int64_t wrong_elements = 0;
  // A row-major index.
  int64_t worst = 0;
  double worst_value = 0;
  double worst_exact = 0;

  // As in v1.Audit.
  double smallest_scale = 0;
  double smallest_element = 0;

  uint64_t fingerprint = 0;

  // AuditOperation fills this in, for a fault.
  Pattern pattern;

  bool IsFault() const {
    return outcome == v1::AUDIT_OUTCOME_BEYOND_BOUND || outcome == v1::AUDIT_OUTCOME_NON_FINITE;
  }
};

Assessment Assess(const Recorded& recorded, const Expectation& expected, const Rounding& rounding);

// How the errors of a result's elements depend on each other.
struct Dependence {
  // As in Expectation.
  double copies = 1;
  // Set if it has groups that err independently: the sum of each error times its exact value, and
  // `typical` as AllowedGain takes it.
  std::optional<double> along;
  double typical = 0;
};

// From a tally that was made elsewhere, of `size` elements; nothing unless they pass.
std::optional<Assessment> PassOf(const Tally& tally, int64_t size, const Limits& limits,
                                 const Dependence& dependence, const Rounding& rounding);

// The most that the sum of each error times its exact value may be. `typical` is the norm, over the
// groups that err independently, of the sums of each bound times its exact magnitude.
double AllowedGain(double typical, double copies, double norm_of_exact, const Rounding& rounding);

// The indices of the elements that are beyond their own bound, or not finite. `expected` is whole.
std::vector<int64_t> WrongElements(const Values& recorded, const Expectation& expected);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_ASSESS_H_
