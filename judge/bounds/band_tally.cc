#include "judge/bounds/band_tally.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "judge/bounds/repeats.h"

namespace zooparity::audit {
namespace {

// Anything nearer to its limit goes to the rule.
constexpr double kPassingShare = 0.5;
// In fp32 so do these, however wide the bounds: an error in one sum, over the result's RMS, and the
// relative error of them all.
constexpr double kLargestStray = 0x1p-8;
constexpr double kLargestRelativeError = 0x1p-12;
// And so does a result in which a factor of 1 plus this might not be found.
constexpr double kPromisedScale = 1e-3;

double Norm(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

// For each channel, the sum of its squares.
Values EnergiesOf(const Recorded& tensor) {
  std::vector<Lanes> blocks(BlocksOf(tensor.shape()));
  Tile tile;
  tensor.ForEachPlace([&](const Place& place) {
    tensor.Load(place, tile);
    Update(blocks[place.block()], [&](Lanes& sums) {
      for (int row = 0; row < place.rows; ++row)
        ForEachLane([&](int lane) { sums[lane] += tile[row][lane] * tile[row][lane]; });
    });
  });
  Values energies(tensor.shape().c);
  for (int64_t c = 0; c < std::ssize(energies); ++c) energies[c] = blocks[c / kLanes][c % kLanes];
  return energies;
}

// The smallest factor, less 1, that takes a weight gradient past the screen and then fails the
// rule's test of a constant factor. By Cauchy-Schwarz, the typical size in that test is at most the
// norm of all the bounds times that of the largest filter.
double SmallestGain(const Evidence& evidence, const BandTally& tally) {
  const Values filters = EnergiesOf(evidence.outputs[0].Permuted({1, 0, 2, 3}));
  const double energy = std::reduce(filters.begin(), filters.end()),
               allowed = AllowedGain(tally.bound * std::sqrt(std::ranges::max(filters)),
                                     CopiesOfAChannel(EnergiesOf(evidence.inputs[1])),
                                     std::sqrt(energy), evidence.rounding);
  // A fault may have to undo the error that is there, and is itself rounded.
  const double present = tally.error / std::min(tally.exact, tally.norm);
  return (std::max(allowed / energy, kLargestRelativeError) + present) / (1 - present) +
         2 * evidence.rounding.unit;
}

}  // namespace

// With signs alone, two equal errors would cancel every other time.
std::vector<double> BandWeights(int64_t channels) {
  std::mt19937 engine;
  Values weights(channels);
  for (double& weight : weights)
    weight = (engine() % 2 == 0 ? 1 : -1) * (1 + static_cast<double>(engine()) * 0x1p-33);
  return weights;
}

std::optional<Assessment> PassByBands(const Banding& banding, const BandTally& tally, int64_t size,
                                      const Rounding& rounding, const Evidence* on_host) {
  const int64_t channels = banding.channels;
  const Limits& limits = banding.limits;
  const double weight = Norm(BandWeights(channels)) / std::sqrt(channels),
               rms = tally.norm / weight / std::sqrt(size),
               pooled = tally.bound / std::sqrt(tally.count),
               ratio = std::max(tally.worst_share, tally.error / (limits.norm * tally.bound));
  // The most that the rule's own test of the norm could allow.
  const double allowed_norm =
      (limits.norm + 2) * tally.bound + limits.element * tally.largest_bound;
  const bool is_zero = tally.norm == 0 && tally.exact == 0;
  const bool is_tf32 = rounding.product_unit > 0;
  const bool is_sharp = is_tf32 || (tally.largest_error <= kLargestStray * rms &&
                                    tally.error <= kLargestRelativeError * tally.exact);
  if (!std::isfinite(tally.error + tally.bound) || ratio > kPassingShare || !is_sharp ||
      (!is_zero && tally.norm <= allowed_norm))
    return std::nullopt;

  double smallest_scale = (1 + ratio) * allowed_norm / std::min(tally.exact, tally.norm);
  // No factor changes a zero, and the rule itself promises no such factor in TF32.
  if (!is_zero && !is_tf32 && smallest_scale > kPromisedScale) {
    if (banding.is_of_filters && on_host != nullptr) smallest_scale = SmallestGain(*on_host, tally);
    if (!(smallest_scale <= kPromisedScale)) return std::nullopt;
  }
  return Assessment{
      .outcome = v1::AUDIT_OUTCOME_WITHIN_BOUND,
      .ratio = ratio,
      .relative_error = Share(tally.error, tally.norm),
      .zero_within_bound = is_zero,
      .by_bands = true,
      .smallest_scale = smallest_scale,
      .smallest_element = (1 + ratio) * limits.element * (tally.largest_bound + pooled) / rms};
}

}  // namespace zooparity::audit
