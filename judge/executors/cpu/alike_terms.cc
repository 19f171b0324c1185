#include "judge/executors/cpu/alike_terms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "judge/bounds/room.h"
#include "judge/executors/cpu/rules.h"
#include "judge/rules/activation_functions.h"

namespace zooparity::audit {
namespace {

// Logarithms of chances. One result takes several hundred tests, so a single one must be striking.
// A sum of fewer than ten terms never is, and counts if many other elements hint at the same.
constexpr double kStriking = -14, kHint = -5;

// The error that some terms have in common.
struct Common {
  double error = 0;
  // That terms of random phases would give as large a one.
  double log_chance = 0;
};

// A term's error depends on its phase within a step of the running sum, and is at most half a step
// or the term itself. So the common error is the length of the sum of such arrows.
class Arrows {
 public:
  // `direction` is that of the term's phase, and has the length 1.
  void Add(double steps, std::complex<double> direction) {
    if (steps == std::nearbyint(steps)) return;
    const double length = std::min(std::abs(steps), 0.5);
    sum_ += length * direction;
    lengths_ += length;
    squares_ += length * length;
  }

  Common CommonFor(double step) const {
    if (squares_ == 0) return {};
    // The Rayleigh test, in the approximation that also holds for few arrows.
    const double n = lengths_ * lengths_ / squares_, r = std::abs(sum_) * lengths_ / squares_;
    return {step * std::abs(sum_), std::sqrt(1 + 4 * n + 4 * (n * n - r * r)) - (1 + 2 * n)};
  }

 private:
  std::complex<double> sum_;
  double lengths_ = 0, squares_ = 0;
};

// For each step that the running sum may have, from the longest. Each is half of the one before.
constexpr int kSteps = 3;
using Look = std::array<Common, kSteps>;

// It takes the terms that are small beside the largest. Terms of one size that are equal are
// already in the rule's bound.
Look LookAt(std::span<const double> terms, double unit) {
  constexpr double kSmall = 1.0 / 16;
  double largest = 0, running = 0, reach = 0;
  for (const double term : terms) {
    running += term;
    largest = std::max(largest, std::abs(term));
    reach = std::max({reach, largest, std::abs(running)});
  }
  if (!std::isnormal(unit * reach / 4)) return {};
  // In another order the running sum may stay lower.
  const double step = std::ldexp(2 * unit, std::ilogb(reach)), limit = kSmall * largest;
  std::array<Arrows, kSteps> arrows;
  for (const double term : terms) {
    if (term == 0 || std::abs(term) > limit) continue;
    double steps = term / step;
    auto direction = std::polar(1.0, 2 * std::numbers::pi * (steps - std::nearbyint(steps)));
    for (Arrows& each : arrows) {
      each.Add(steps, direction);
      // Half the step gives twice the phase.
      steps *= 2;
      direction *= direction;
    }
  }
  return {arrows[0].CommonFor(step), arrows[1].CommonFor(step / 2), arrows[2].CommonFor(step / 4)};
}

double LargestError(const Look& look, double most_log_chance) {
  double error = 0;
  for (const Common& common : look) {
    if (common.log_chance < most_log_chance) error = std::max(error, common.error);
  }
  return error;
}

double MostLogChanceFor(const std::vector<Look>& looks) {
  constexpr int64_t kFewestHints = 8;
  const int64_t hints =
      std::ranges::count_if(looks, [](const Look& look) { return LargestError(look, kHint) > 0; });
  return hints >= std::max(kFewestHints, std::ssize(looks) / 4) ? kHint : kStriking;
}

// An element whose error is `ratio` times its bound.
struct Suspect {
  double ratio;
  int64_t index;
};

// Those with a ratio above 1, the largest first.
std::vector<Suspect> SuspectsIn(const Recorded& recorded, const Expectation& expected) {
  const Room storage(recorded.type());
  const Values& values = recorded.values();
  std::vector<Suspect> suspects;
  for (int64_t i = 0; i < recorded.size(); ++i) {
    const double error = std::abs(values[i] - storage.Allow(values[i], expected.exact[i]));
    if (error > expected.bound[i]) suspects.push_back({error / expected.bound[i], i});
  }
  std::ranges::stable_sort(suspects, std::greater(), &Suspect::ratio);
  return suspects;
}

Look LookAtElement(const Evidence& evidence, int64_t index) {
  return LookAt(RuleOf(evidence.operation).terms_of(evidence, index), evidence.rounding.unit);
}

// With wider bounds for the suspects. Nothing if none of them has a common error.
std::optional<Expectation> Widened(const Evidence& evidence, const Expectation& expected) {
  // Listing terms is slow. So each element that is looked at stands for the next few suspects.
  constexpr size_t kMostLooks = 256;
  const Attributes& attributes = evidence.attributes();
  const double slope =
      attributes.has_activation() ? ActivationFunction(attributes.activation()).SteepestSlope() : 1;
  const std::vector<Suspect> suspects = SuspectsIn(evidence.outputs[0], expected);
  const size_t stride = (suspects.size() + kMostLooks - 1) / kMostLooks;

  std::vector<Look> looks;
  for (size_t first = 0; first < suspects.size(); first += stride)
    looks.push_back(LookAtElement(evidence, suspects[first].index));
  const double most_log_chance = MostLogChanceFor(looks);

  std::optional<Expectation> wider;
  for (size_t i = 0; i < suspects.size(); ++i) {
    // It is a worst case, and needs none of the room that a typical size gets for its tail.
    const double common =
        slope * LargestError(looks[i / stride], most_log_chance) / expected.limits.norm;
    if (common == 0) continue;
    if (!wider) wider = expected;
    wider->bound[suspects[i].index] *= 1 + common / expected.bound[suspects[i - i % stride].index];
  }
  return wider;
}

// The channels of a weight gradient share the samples that are small, so a common error that is
// within each element's bound can still add up across them. This estimates its share of the result,
// from elements that are picked in proportion to their squares.
double SharedGain(const Evidence& evidence, const Values& exact) {
  constexpr int kLooks = 64;
  const double squares = std::inner_product(exact.begin(), exact.end(), exact.begin(), 0.0);
  std::vector<Look> looks;
  std::vector<double> sizes;
  double passed = 0;
  for (int64_t i = 0; i < std::ssize(exact); ++i) {
    passed += exact[i] * exact[i];
    while (passed * kLooks > (static_cast<double>(looks.size()) + 0.5) * squares) {
      looks.push_back(LookAtElement(evidence, i));
      sizes.push_back(std::abs(exact[i]));
    }
  }
  const double most_log_chance = MostLogChanceFor(looks);
  double gain = 0;
  for (size_t i = 0; i < looks.size(); ++i)
    gain += LargestError(looks[i], most_log_chance) / sizes[i] / kLooks;
  return gain;
}

}  // namespace

std::optional<Assessment> AllowingForAlikeTerms(const Evidence& evidence,
                                                const Expectation& expected) {
  if (RuleOf(evidence.operation).terms_of == nullptr || expected.output != 0) return std::nullopt;
  const auto pass_of = [&](const Expectation& given) -> std::optional<Assessment> {
    Assessment assessment = Assess(evidence.outputs[0], given, evidence.rounding);
    if (assessment.outcome != v1::AUDIT_OUTCOME_WITHIN_BOUND) return std::nullopt;
    return assessment;
  };
  std::optional<Expectation> wider = Widened(evidence, expected);
  if (std::optional<Assessment> pass = wider ? pass_of(*wider) : std::nullopt) return pass;
  if (expected.independent_group == 0) return std::nullopt;

  if (!wider) wider = expected;
  // Only a result that fails by its gain alone is worth more looks.
  wider->shared_gain = INFINITY;
  if (!pass_of(*wider)) return std::nullopt;
  wider->shared_gain = SharedGain(evidence, expected.exact);
  return pass_of(*wider);
}

}  // namespace zooparity::audit
