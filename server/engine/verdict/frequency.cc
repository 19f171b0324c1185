#include "server/engine/verdict/frequency.h"

#include <cmath>

#include "absl/strings/str_format.h"

namespace zooparity {
namespace {

constexpr double kRisk = 0.05;

// For a rate strictly between 0 and 1.
double ChanceOfAtMost(int failures, int runs, double rate) {
  // In logarithms, since the first terms underflow when there are many runs.
  double log_term = runs * std::log1p(-rate), chance = 0;
  for (int k = 0; k <= failures; ++k) {
    chance += std::exp(log_term);
    log_term += std::log((runs - k) / (k + 1.0) * rate / (1 - rate));
  }
  return chance;
}

// The rate at which so few failures have this chance.
double RateFor(int failures, int runs, double chance) {
  if (failures == runs) return 1;
  double low = 0, high = 1;
  for (int halving = 0; halving < 45; ++halving) {
    const double middle = (low + high) / 2;
    (ChanceOfAtMost(failures, runs, middle) > chance ? low : high) = middle;
  }
  return high;
}

}  // namespace

v1::Frequency FrequencyOf(int failures, int runs) {
  v1::Frequency frequency;
  frequency.set_runs(runs);
  frequency.set_failures(failures);
  frequency.set_low(failures == 0 ? 0 : RateFor(failures - 1, runs, 1 - kRisk / 2));
  frequency.set_high(RateFor(failures, runs, failures == 0 ? kRisk : kRisk / 2));
  return frequency;
}

std::string Percent(double share) {
  return absl::StrFormat("%.*g%%", share < 0.1 ? 2 : 3, 100 * share);
}

std::string Describe(const v1::Frequency& frequency) {
  return absl::StrFormat("%d of %d runs (%s; %s to %s with 95%% confidence)", frequency.failures(),
                         frequency.runs(),
                         Percent(static_cast<double>(frequency.failures()) / frequency.runs()),
                         Percent(frequency.low()), Percent(frequency.high()));
}

}  // namespace zooparity
