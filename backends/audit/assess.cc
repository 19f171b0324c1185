#include "backends/audit/assess.h"

#include <algorithm>
#include <cmath>

namespace zooparity::audit {
namespace {

struct Norms {
  double error, exact, bound;
  double largest_exact, largest_bound;
  // The largest norm of the bounds of one plane.
  double plane_bound;
};

// A value that is not finite spoils its norm, and so cannot go unnoticed.
Norms NormsOf(const Values& recorded, const Expectation& expected) {
  double errors = 0, exacts = 0, bounds = 0, largest_exact = 0, largest_bound = 0,
         largest_plane = 0;
  for (size_t first = 0; first < recorded.size(); first += expected.plane) {
    double plane = 0;
    for (size_t i = first; i < first + expected.plane; ++i) {
      const double exact = expected.exact[i];
      errors += (recorded[i] - exact) * (recorded[i] - exact);
      exacts += exact * exact;
      plane += expected.bound[i] * expected.bound[i];
      largest_exact = std::max(largest_exact, std::abs(exact));
      largest_bound = std::max(largest_bound, expected.bound[i]);
    }
    bounds += plane;
    largest_plane = std::max(largest_plane, plane);
  }
  return {std::sqrt(errors), std::sqrt(exacts), std::sqrt(bounds),
          largest_exact,     largest_bound,     std::sqrt(largest_plane)};
}

bool IsTypical(const Limits& limits) { return limits.norm > 0; }

// The most that each element may be off.
class ElementLimit {
 public:
  // A typical size is itself an estimate, and may come out small by chance: add the tensor's RMS.
  ElementLimit(const Expectation& expected, const Norms& norms)
      : expected_(expected),
        pooled_(IsTypical(expected.limits)
                    ? norms.bound / std::sqrt(static_cast<double>(expected.bound.size()))
                    : 0) {}

  double For(double bound) const { return expected_.limits.element * (bound + pooled_); }
  double At(int64_t index) const { return For(expected_.bound[index]); }

 private:
  const Expectation& expected_;
  const double pooled_;
};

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

// With few elements nothing averages out, and a flat plane repeats one error. So a typical norm has
// room for one element and its copies at its limit, and for one whole plane at twice its bound.
double AllowedNorm(const Expectation& expected, const Norms& norms) {
  const Limits& limits = expected.limits;
  if (!IsTypical(limits)) return limits.element * norms.bound;
  return limits.norm * norms.bound +
         limits.element * norms.largest_bound * std::sqrt(expected.copies) + 2 * norms.plane_bound;
}

// The part of the error that lies along the exact result, and the most that it may be. Independent
// rounding errors cancel in it, and a constant factor does not. Within a group the errors may all
// be alike.
struct Gain {
  double along = 0;
  double allowed = INFINITY;
};

Gain GainOf(const Values& recorded, const Expectation& expected) {
  if (expected.independent_group == 0) return {};
  double along = 0, typical = 0;
  for (size_t first = 0; first < recorded.size(); first += expected.independent_group) {
    double most = 0;
    for (size_t i = first; i < first + expected.independent_group; ++i) {
      along += (recorded[i] - expected.exact[i]) * expected.exact[i];
      most += expected.bound[i] * std::abs(expected.exact[i]);
    }
    typical = std::hypot(typical, most);
  }
  return {std::abs(along), kGainLimit * typical * std::sqrt(expected.copies)};
}

void Measure(const Values& recorded, const Expectation& expected, const Norms& norms,
             const Rounding& rounding, Assessment& assessment) {
  const ElementLimit limit(expected, norms);
  // The second is the share that an error as large as the result itself would have.
  double worst_share = 0, full_share = 0;
  for (int64_t i = 0; i < std::ssize(recorded); ++i) {
    const double error = std::abs(recorded[i] - expected.exact[i]),
                 size = std::abs(expected.exact[i]), allowed = limit.At(i);
    assessment.wrong_elements += error > allowed;
    if (error > worst_share * allowed) {
      worst_share = error / allowed;
      assessment.worst = i;
    }
    if (size > full_share * allowed) full_share = size / allowed;
  }
  const double allowed_norm = AllowedNorm(expected, norms);
  const Gain gain = GainOf(recorded, expected);
  assessment.ratio =
      std::max({worst_share, Share(norms.error, allowed_norm), Share(gain.along, gain.allowed)});
  assessment.relative_error = Share(norms.error, norms.exact);
  assessment.zero_within_bound = norms.exact <= allowed_norm;

  // A fault may have to undo the error that is there, and is itself rounded.
  full_share = std::max({full_share, Share(norms.exact, allowed_norm),
                         Share(norms.exact * norms.exact, gain.allowed)});
  assessment.smallest_scale = (1 + assessment.ratio) / full_share + 2 * rounding.unit;
  assessment.smallest_element = ((1 + worst_share) * limit.For(norms.largest_bound) +
                                 2 * rounding.unit * norms.largest_exact + rounding.tiny) /
                                (norms.exact / std::sqrt(static_cast<double>(recorded.size())));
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
    Measure(recorded, expected, norms, rounding, assessment);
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

std::vector<int64_t> WrongElements(const Values& recorded, const Expectation& expected) {
  const ElementLimit limit(expected, NormsOf(recorded, expected));
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < std::ssize(recorded); ++i) {
    const bool right = std::abs(recorded[i] - expected.exact[i]) <= limit.At(i);
    if (!right) wrong.push_back(i);
  }
  return wrong;
}

}  // namespace zooparity::audit
