#include <algorithm>
#include <cmath>
#include <random>

#include "judge/bounds/digest.h"
#include "judge/rules/bands.h"
#include "judge/rules/convolution.h"
#include "judge/rules/screens.h"
#include "judge/rules/transforms.h"

namespace zooparity::audit {
namespace {

// Below these the rule itself is about as quick.
constexpr int64_t kFewestChannels = 16;
constexpr double kFewestProducts = 1 << 22;

// Anything nearer to its limit goes to the rule.
constexpr double kPassingShare = 0.5;
// In fp32 so do these, however wide the bounds: an error in one sum, over the result's RMS, and the
// relative error of them all.
constexpr double kLargestStray = 0x1p-8;
constexpr double kLargestRelativeError = 0x1p-12;
// And so does a result in which a factor of 1 plus this might not be found.
constexpr double kPromisedScale = 1e-3;

// Those of a result's channels.
struct Weights {
  Weights(const std::vector<SumShape>& sums, const Rounding& rounding)
      : of_terms(std::ssize(sums)),
        of_results(std::ssize(sums)),
        underflow(sums.front().terms * rounding.tiny) {
    of_terms.plain = of_results.plain = BandWeights(std::ssize(sums));
    of_results.squares = Squared(of_results.plain);
    for (size_t c = 0; c < sums.size(); ++c) {
      const BoundFactors factors(sums[c], rounding);
      of_terms.squares[c] = of_results.squares[c] * factors.of_terms;
      of_drift = std::min(of_drift, factors.of_drift);
    }
  }

  BandSums of_terms;
  BandSums of_results;
  double of_drift = INFINITY;
  double underflow;
};

// The sums of a recorded result's bands, and what they should be.
struct Projection {
  Projection(BandSums own, BandSums terms, const Values& squared_drifts, const Weights& weights)
      : exact(std::move(terms.plain)), bound(std::move(terms.squares)) {
    for (size_t i = 0; i < bound.size(); ++i)
      bound[i] = BandBound(bound[i], squared_drifts[i], weights.of_drift, weights.underflow);
    norm = std::sqrt(std::reduce(own.squares.begin(), own.squares.end()));
    recorded = std::move(own.plain);
  }

  Values recorded;
  Values exact;
  Values bound;
  // As in BandTally.
  double norm;
};

// `planes` is as transforms.h gives it, for a result that is an image.
void AddTransformBounds(const Values& planes, const Nchw& shape, const Weights& weights,
                        Values& bounds) {
  Values squares(BandsOf(shape.c) * shape.n);
  for (int64_t i = 0; i < std::ssize(planes); ++i) {
    const int64_t c = i % shape.c;
    squares[c / kBandChannels * shape.n + i / shape.c] +=
        weights.of_results.squares[c] * planes[i] * planes[i];
  }
  for (int64_t i = 0; !planes.empty() && i < std::ssize(bounds); ++i)
    bounds[i] += std::sqrt(squares[i / shape.pixels()]);
}

// The same for filters.
void AddFilterTransformBounds(const Values& planes, const Nchw& shape, const Weights& weights,
                              Values& bounds) {
  if (planes.empty()) return;
  const Values squares = SumFilters(Recorded(Nchw({shape.n, shape.c}), planes).BroadcastTo(shape),
                                    Axis::kOutputs, weights.of_results)
                             .squares;
  for (size_t i = 0; i < bounds.size(); ++i) bounds[i] += std::sqrt(squares[i]);
}

double Norm(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

Screening Decide(const Evidence& evidence, const Projection& sums, Limits limits,
                 const Recorded& result) {
  BandTally tally{.exact = Norm(sums.exact),
                  .bound = Norm(sums.bound),
                  .largest_bound = std::ranges::max(sums.bound),
                  .count = std::ssize(sums.bound),
                  .norm = sums.norm};
  const double pooled = tally.bound / std::sqrt(tally.count);
  for (int64_t i = 0; i < tally.count; ++i) {
    const double error = std::abs(sums.recorded[i] - sums.exact[i]);
    tally.error += error * error;
    tally.largest_error = Larger(tally.largest_error, error);
    tally.worst_share =
        Larger(tally.worst_share, error / (limits.element * (sums.bound[i] + pooled)));
  }
  tally.error = std::sqrt(tally.error);
  std::optional<Assessment> passed = PassByBands(evidence, tally, limits);
  if (!passed) return std::nullopt;
  passed->fingerprint = DigestOf(result);
  return std::vector{*passed};
}

bool GivesFilters(const Operation& operation) {
  return operation.opcode() == CONVOLUTION_BACKWARD_WEIGHTS ||
         operation.opcode() == DENSE_BACKWARD_WEIGHTS;
}

int64_t BandedChannels(const Evidence& evidence) {
  const Nchw& result = evidence.outputs[0].shape();
  return GivesFilters(evidence.operation) ? result.n : result.c;
}

// A pass whose result is an image. `axis` is that of its channels in the filters.
Projection ProjectImage(const Evidence& evidence, const std::vector<SumShape>& shapes, Axis axis,
                        const Reach& reach, const Values& transform_bounds) {
  const Recorded& result = evidence.outputs[0];
  const Weights weights(shapes, evidence.rounding);
  BandSums terms =
      Convolve(evidence.inputs[0], SumFilters(evidence.inputs[1], axis, weights.of_terms), reach,
               result.shape().pixels());
  if (evidence.inputs.size() > 2) {
    const BandSums biases = SumBands(ByChannel(evidence.inputs[2].values()), weights.of_terms);
    for (int64_t i = 0; i < std::ssize(terms.plain); ++i) {
      terms.plain[i] += biases.plain[i / RowsOf(result.shape())];
      terms.squares[i] += biases.squares[i / RowsOf(result.shape())];
    }
  }
  // Each sum drifts as far as its own result.
  const BandSums own = SumBands(result, weights.of_results);
  Projection projection(own, std::move(terms), own.squares, weights);
  AddTransformBounds(transform_bounds, result.shape(), weights, projection.bound);
  return projection;
}

// The running sums stray as that of dy does.
std::vector<SumShape> SumsOfBackwardWeights(const Recorded& dy, const Rounding& rounding) {
  const Survey survey(Terms::Of(dy));
  std::vector<SumShape> sums;
  sums.reserve(dy.shape().c);
  for (int64_t c = 0; c < dy.shape().c; ++c) {
    sums.push_back(SumOfFilterGradient(survey, c, static_cast<double>(RowsOf(dy.shape())),
                                       survey.channels[c].LikelyDriftOfProducts(), rounding));
  }
  return sums;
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

bool IsWorthScreening(const Evidence& evidence) {
  const Opcode opcode = evidence.operation.opcode();
  const bool gives_filters = GivesFilters(evidence.operation);
  const Recorded &weight = gives_filters ? evidence.outputs[0] : evidence.inputs[1],
                 &y = opcode == CONVOLUTION || opcode == DENSE
                          ? evidence.outputs[0]
                          : evidence.inputs[gives_filters ? 1 : 0];
  const double products =
      static_cast<double>(weight.size()) * static_cast<double>(RowsOf(y.shape()));
  // The sums' own rounding must not count, and against an fp64 side it would.
  const bool is_narrow = evidence.rounding.unit > Rounding::Of(v1::PRECISION_FP64).unit;
  return is_narrow && GroupsOf(evidence.operation) == 1 &&
         BandedChannels(evidence) >= kFewestChannels && products >= kFewestProducts;
}

std::optional<Assessment> PassByBands(const Evidence& evidence, const BandTally& tally,
                                      const Limits& limits) {
  const int64_t channels = BandedChannels(evidence);
  const double weight = Norm(BandWeights(channels)) / std::sqrt(channels),
               rms = tally.norm / weight / std::sqrt(evidence.outputs[0].size()),
               pooled = tally.bound / std::sqrt(tally.count),
               ratio = std::max(tally.worst_share, tally.error / (limits.norm * tally.bound));
  // The most that the rule's own test of the norm could allow.
  const double allowed_norm =
      (limits.norm + 2) * tally.bound + limits.element * tally.largest_bound;
  const bool is_zero = tally.norm == 0 && tally.exact == 0;
  const bool is_tf32 = evidence.rounding.product_unit > 0;
  const bool is_sharp = is_tf32 || (tally.largest_error <= kLargestStray * rms &&
                                    tally.error <= kLargestRelativeError * tally.exact);
  if (!std::isfinite(tally.error + tally.bound) || ratio > kPassingShare || !is_sharp ||
      (!is_zero && tally.norm <= allowed_norm))
    return std::nullopt;

  double smallest_scale = (1 + ratio) * allowed_norm / std::min(tally.exact, tally.norm);
  // No factor changes a zero, and the rule itself promises no such factor in TF32.
  if (!is_zero && !is_tf32 && smallest_scale > kPromisedScale) {
    if (GivesFilters(evidence.operation)) smallest_scale = SmallestGain(evidence, tally);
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

Screening ScreenAsForward(const Evidence& convolution, const Limits& limits,
                          const Recorded& result) {
  const Recorded &x = convolution.inputs[0], &y = convolution.outputs[0];
  if (!IsWorthScreening(convolution)) return std::nullopt;
  const Projection projection =
      ProjectImage(convolution, SumsOfForward(convolution), Axis::kOutputs,
                   Reach::Forward(Slides::Of(convolution.operation), x.shape(), y.shape()),
                   ForwardTransformBounds(convolution));
  return Decide(convolution, projection, limits, result);
}

Screening ScreenForward(const Evidence& convolution) {
  return ScreenAsForward(convolution, kProductSum, convolution.outputs[0]);
}

Screening ScreenBackwardData(const Evidence& convolution) {
  const Recorded &dy = convolution.inputs[0], &dx = convolution.outputs[0];
  if (!IsWorthScreening(convolution)) return std::nullopt;
  const Projection projection =
      ProjectImage(convolution, SumsOfBackwardData(convolution), Axis::kInputs,
                   Reach::Backward(Slides::Of(convolution.operation), dx.shape(), dy.shape()),
                   BackwardDataTransformBounds(convolution));
  return Decide(convolution, projection, kProductSum, dx);
}

Screening ScreenBackwardWeights(const Evidence& convolution) {
  const Recorded &x = convolution.inputs[0], &dy = convolution.inputs[1],
                 &dweight = convolution.outputs[0];
  if (!IsWorthScreening(convolution)) return std::nullopt;
  const Weights weights(SumsOfBackwardWeights(dy, convolution.rounding), convolution.rounding);
  FilterGradient gradient =
      Correlate(x, SumBands(dy, weights.of_terms),
                Reach::Forward(Slides::Of(convolution.operation), x.shape(), dy.shape()),
                dy.shape().pixels());
  Projection projection(SumFilters(dweight, Axis::kOutputs, weights.of_results),
                        std::move(gradient.sums), Squared(gradient.drift), weights);
  AddFilterTransformBounds(BackwardWeightsTransformBounds(convolution), dweight.shape(), weights,
                           projection.bound);

  Screening screening = Decide(convolution, projection, kWeightGradient, dweight);
  if (!screening || convolution.outputs.size() == 1) return screening;
  screening->push_back(
      Assess(convolution.outputs[1], BiasGradient(convolution), convolution.rounding));
  return screening->back().outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND ? screening : std::nullopt;
}

}  // namespace zooparity::audit
