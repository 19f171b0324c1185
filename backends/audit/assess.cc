#include "backends/audit/assess.h"

#include <algorithm>
#include <cmath>

namespace zooparity::audit {
namespace {

struct Norms {
  double error, exact, bound;
  double largest_exact, largest_bound;
};

// A value that is not finite spoils its norm, and so cannot go unnoticed.
Norms NormsOf(const Values& recorded, const Expectation& expected) {
  double errors = 0, exacts = 0, bounds = 0, largest_exact = 0, largest_bound = 0;
#pragma omp simd reduction(+ : errors, exacts, bounds) reduction(max : largest_exact, largest_bound)
  for (size_t i = 0; i < recorded.size(); ++i) {
    const double exact = expected.exact[i], bound = expected.bound[i];
    errors += (recorded[i] - exact) * (recorded[i] - exact);
    exacts += exact * exact;
    bounds += bound * bound;
    largest_exact = largest_exact < std::abs(exact) ? std::abs(exact) : largest_exact;
    largest_bound = largest_bound < bound ? bound : largest_bound;
  }
  return {std::sqrt(errors), std::sqrt(exacts), std::sqrt(bounds), largest_exact, largest_bound};
}

// Infinite where the bound is zero and the error is not.
double Share(double error, double allowed) { return error == 0 ? 0 : error / allowed; }

// A bound is some units of the magnitudes that went into a result, so it tells how large they were.
bool MayOverflow(const Norms& norms, const Expectation& expected, const Rounding& rounding) {
  const double reach = std::max(norms.largest_exact, norms.largest_bound / rounding.unit);
  return reach * expected.headroom > rounding.largest;
}

void FindNonFinite(const Values& recorded, Assessment& assessment) {
  for (int64_t i = std::ssize(recorded); i-- > 0;) {
    if (std::isfinite(recorded[i])) continue;
    ++assessment.wrong_elements;
    assessment.worst = i;
  }
}

void Measure(const Values& recorded, const Expectation& expected, const Norms& norms,
             Assessment& assessment) {
  const Limits& limits = expected.limits;
  const bool typical = limits.norm > 0;
  // A typical size is itself an estimate, and may come out small by chance: add the tensor's mean.
  const double pooled = typical ? norms.bound / std::sqrt(static_cast<double>(recorded.size())) : 0;
  double worst_share = 0;
  for (int64_t i = 0; i < std::ssize(recorded); ++i) {
    const double error = std::abs(recorded[i] - expected.exact[i]);
    const double allowed = limits.element * (expected.bound[i] + pooled);
    assessment.wrong_elements += error > allowed;
    if (error > worst_share * allowed) {
      worst_share = error / allowed;
      assessment.worst = i;
    }
  }

  // With few elements nothing averages out, so the norm has room for one of them at its limit.
  const double allowed_norm = typical
                                  ? limits.norm * norms.bound + limits.element * norms.largest_bound
                                  : limits.element * norms.bound;
  assessment.ratio = std::max(worst_share, Share(norms.error, allowed_norm));
  assessment.relative_error = Share(norms.error, norms.exact);
  assessment.zero_within_bound = norms.exact <= allowed_norm;
}

}  // namespace

Assessment Assess(const Values& recorded, const Expectation& expected, const Rounding& rounding) {
  Assessment assessment{.output = expected.output};
  const Norms norms = NormsOf(recorded, expected);
  const bool judgeable = std::isfinite(norms.exact) && std::isfinite(norms.bound);
  if (!std::isfinite(norms.error)) FindNonFinite(recorded, assessment);

  if (assessment.wrong_elements > 0) {
    assessment.outcome = v1::AUDIT_OUTCOME_NON_FINITE;
  } else if (judgeable) {
    Measure(recorded, expected, norms, assessment);
    assessment.outcome =
        assessment.ratio <= 1 ? v1::AUDIT_OUTCOME_WITHIN_BOUND : v1::AUDIT_OUTCOME_BEYOND_BOUND;
  }
  assessment.worst_value = recorded[assessment.worst];
  assessment.worst_exact = expected.exact[assessment.worst];

  if (assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND) return assessment;
  if (MayOverflow(norms, expected, rounding)) {
    assessment.outcome = v1::AUDIT_OUTCOME_OVERFLOWED;
  } else if (!judgeable) {
    assessment.outcome = v1::AUDIT_OUTCOME_UNCHECKED;
  }
  return assessment;
}

}  // namespace zooparity::audit
