#include "judge/bounds/assess.h"

#include <algorithm>
#include <cmath>

#include "judge/bounds/storage.h"

namespace zooparity::audit {
namespace {

// What is added to each element's bound. A typical size is itself an estimate, and may come out
// small by chance, so it gets the RMS of them all.
double Pooled(const Limits& limits, double norm_of_bounds, int64_t size) {
  return limits.is_typical() ? norm_of_bounds / std::sqrt(static_cast<double>(size)) : 0;
}

// A bound is some units of the magnitudes that went into a result, so it tells how large they were.
bool MayOverflow(const Tally& tally, const Expectation& expected, const Rounding& rounding) {
  const double reach = std::max(tally.largest_exact, tally.largest_bound / rounding.unit);
  return reach * expected.headroom > rounding.largest;
}

// With few elements nothing averages out, and a flat plane repeats one error. So a typical norm has
// room for one element and its copies at its limit, and for one whole plane at twice its bound.
double AllowedNorm(const Expectation& expected, const Tally& tally) {
  const Limits& limits = expected.limits;
  if (!limits.is_typical()) return limits.element * tally.bound;
  return limits.norm * tally.bound +
         limits.element * tally.largest_bound * std::sqrt(expected.copies) + 2 * tally.plane_bound;
}

// The part of the error that lies along the exact result, and the most that it may be. Independent
// rounding errors cancel in it, and a constant factor does not. Within a group the errors may all
// be alike.
struct Gain {
  double along = 0;
  double allowed = INFINITY;
};

Gain GainOf(const Recorded& recorded, const Expectation& expected, const Tally& tally,
            const Rounding& rounding) {
  if (expected.independent_group == 0) return {};
  const Values& values = recorded.values();
  double along = 0, typical = 0;
  for (size_t first = 0; first < values.size(); first += expected.independent_group) {
    double most = 0;
    for (size_t i = first; i < first + expected.independent_group; ++i) {
      along += (values[i] - expected.exact[i]) * expected.exact[i];
      most += expected.bound[i] * std::abs(expected.exact[i]);
    }
    typical = std::hypot(typical, most);
  }
  return {std::abs(along), AllowedGain(typical, expected.copies, tally.exact, rounding) +
                               expected.shared_gain * tally.exact * tally.exact};
}

// The elements' limits need the RMS of the bounds, which only a whole pass gives. An estimate
// picks the worst element well enough, if every share is surely within its limit.
Tally TallyInFewPasses(const Recorded& recorded, const Expectation& expected) {
  if (!expected.limits.is_typical()) return TallyOf(recorded, expected, 0);
  constexpr double kMostMisestimate = 1.25;
  const double estimate = EstimateRmsBound(recorded, expected);
  Tally tally = TallyOf(recorded, expected, estimate);
  const double pooled = Pooled(expected.limits, tally.bound, recorded.size());
  const bool is_close =
      estimate <= kMostMisestimate * pooled && pooled <= kMostMisestimate * estimate;
  if (!is_close || tally.worst_share * kMostMisestimate > 1)
    return TallyOf(recorded, expected, pooled);
  const auto [exact, bound] = tally.worst.expected;
  tally.worst_share =
      Share(std::abs(tally.worst.recorded - exact), expected.limits.element * (bound + pooled));
  return tally;
}

void Measure(int64_t size, const Expectation& expected, const Tally& tally, const Gain& gain,
             const Rounding& rounding, Assessment& assessment) {
  const double allowed_norm = AllowedNorm(expected, tally);
  assessment.wrong_elements = tally.beyond_limit;
  assessment.ratio = std::max(
      {tally.worst_share, Share(tally.error, allowed_norm), Share(gain.along, gain.allowed)});
  assessment.relative_error = Share(tally.error, tally.exact);
  assessment.zero_within_bound = tally.exact <= allowed_norm;

  const double widest_limit =
      expected.limits.element * (tally.largest_bound + Pooled(expected.limits, tally.bound, size));
  // At least the share that an error as large as the result itself would have.
  const double full_share =
      std::max({Share(tally.largest_exact, widest_limit), Share(tally.exact, allowed_norm),
                Share(tally.exact * tally.exact, gain.allowed)});
  // A fault may have to undo the error that is there, and is itself rounded.
  assessment.smallest_scale = (1 + assessment.ratio) / full_share + 2 * rounding.unit;
  assessment.smallest_element = ((1 + tally.worst_share) * widest_limit +
                                 2 * rounding.unit * tally.largest_exact + rounding.tiny) /
                                (tally.exact / std::sqrt(static_cast<double>(size)));
}

}  // namespace

Assessment Assess(const Recorded& recorded, const Expectation& expected, const Rounding& rounding) {
  if (!FormatOf(recorded.type()).is_float()) return AssessIntegers(recorded, expected, rounding);
  return (IsNarrow(recorded.type()) ? AssessStored : AssessAsGiven)(recorded, expected, rounding);
}

Assessment AssessAsGiven(const Recorded& recorded, const Expectation& expected,
                         const Rounding& rounding) {
  const Tally tally = TallyInFewPasses(recorded, expected);
  const bool judgeable = std::isfinite(tally.exact) && std::isfinite(tally.bound);
  const Tally::Element& worst = tally.non_finite > 0 ? tally.first_non_finite : tally.worst;
  Assessment assessment{.output = expected.output,
                        .worst = worst.index,
                        .worst_value = worst.recorded,
                        .worst_exact = worst.expected.exact,
                        .fingerprint = tally.fingerprint};
  if (tally.non_finite > 0) {
    assessment.outcome = v1::AUDIT_OUTCOME_NON_FINITE;
    assessment.wrong_elements = tally.non_finite;
  } else if (judgeable) {
    Measure(recorded.size(), expected, tally, GainOf(recorded, expected, tally, rounding), rounding,
            assessment);
    assessment.outcome =
        assessment.ratio <= 1 ? v1::AUDIT_OUTCOME_WITHIN_BOUND : v1::AUDIT_OUTCOME_BEYOND_BOUND;
  }

  if (assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND) return assessment;
  if (MayOverflow(tally, expected, rounding)) {
    assessment.outcome = v1::AUDIT_OUTCOME_OVERFLOWED;
  } else if (!judgeable) {
    assessment.outcome = v1::AUDIT_OUTCOME_UNCHECKED;
  }
  return assessment;
}

std::optional<Assessment> PassOf(const Tally& tally, int64_t size, const Limits& limits,
                                 const Dependence& dependence, const Rounding& rounding) {
  Expectation expected(0, limits, nullptr);
  expected.copies = dependence.copies;
  Gain gain;
  if (dependence.along) {
    gain = {std::abs(*dependence.along),
            AllowedGain(dependence.typical, dependence.copies, tally.exact, rounding)};
  }
  Assessment assessment{.outcome = v1::AUDIT_OUTCOME_WITHIN_BOUND};
  Measure(size, expected, tally, gain, rounding, assessment);
  const bool passes =
      std::isfinite(tally.error + tally.exact + tally.bound + gain.along + dependence.typical) &&
      assessment.ratio <= 1;
  return passes ? std::optional(assessment) : std::nullopt;
}

double AllowedGain(double typical, double copies, double norm_of_exact, const Rounding& rounding) {
  // All groups share a transform's rounded constants: a unit for each of 8 stages, in each of three
  // transforms.
  const double shared =
      rounding.transform_growth == 0 ? 0 : 3 * 8 * rounding.unit * norm_of_exact * norm_of_exact;
  return kGainLimit * typical * std::sqrt(copies) + shared;
}

std::vector<int64_t> WrongElements(const Values& recorded, const Expectation& expected) {
  const double squares =
      std::inner_product(expected.bound.begin(), expected.bound.end(), expected.bound.begin(), 0.0);
  const double pooled = Pooled(expected.limits, std::sqrt(squares), std::ssize(recorded));
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < std::ssize(recorded); ++i) {
    const bool right = std::abs(recorded[i] - expected.exact[i]) <=
                       expected.limits.element * (expected.bound[i] + pooled);
    if (!right) wrong.push_back(i);
  }
  return wrong;
}

}  // namespace zooparity::audit
