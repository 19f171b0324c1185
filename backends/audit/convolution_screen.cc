#include <algorithm>
#include <cmath>
#include <random>

#include "backends/audit/bands.h"
#include "backends/audit/convolution.h"
#include "backends/audit/digest.h"
#include "backends/audit/screens.h"
#include "backends/audit/transforms.h"

// Every element goes into the sum of its band, with a weight of at least 1. Channels round
// independently, so the bound of that sum is the root of the sum of its elements' squared bounds.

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

bool IsWorthScreening(const Evidence& evidence, const Recorded& weight, const Recorded& y,
                      int64_t channels) {
  const double products =
      static_cast<double>(weight.size()) * static_cast<double>(RowsOf(y.shape()));
  // The sums' own rounding must not count, and against an fp64 side it would.
  const bool is_narrow = evidence.rounding.unit > Rounding::Of(v1::PRECISION_FP64).unit;
  return is_narrow && GroupsOf(evidence.operation) == 1 && channels >= kFewestChannels &&
         products >= kFewestProducts;
}

// With signs alone, two equal errors would cancel every other time.
Values DrawWeights(int64_t channels) {
  std::mt19937 engine;
  Values weights(channels);
  for (double& weight : weights)
    weight = (engine() % 2 == 0 ? 1 : -1) * (1 + static_cast<double>(engine()) * 0x1p-33);
  return weights;
}

// The weights of a result's channels. An element's squared bound is near the sum of its squared
// terms times one factor, plus its squared drift times another; each goes with the squared weight.
struct Weights {
  Weights(const std::vector<SumShape>& sums, Rounding rounding)
      : of_terms(std::ssize(sums)), of_results(std::ssize(sums)) {
    of_terms.plain = of_results.plain = DrawWeights(std::ssize(sums));
    underflow = sums.front().terms * rounding.tiny;
    rounding.tiny = 0;
    for (size_t c = 0; c < sums.size(); ++c) {
      const auto weighted_square = [&](double squares, double drift) {
        SumShape sum = sums[c];
        sum.squares = squares;
        sum.drift = drift;
        return std::pow(of_terms.plain[c] * ProductSumBound(sum, rounding), 2);
      };
      // A drift that is given follows the terms.
      of_terms.squares[c] = weighted_square(1, sums[c].drift);
      of_results.squares[c] = std::pow(of_terms.plain[c], 2);
      drift_factor = std::min(drift_factor, weighted_square(0, 1) / of_results.squares[c]);
    }
  }

  BandSums of_terms;
  BandSums of_results;
  // The least of any channel.
  double drift_factor = INFINITY;
  double underflow;
};

// The sums of a recorded result's bands, and what they should be.
struct Projection {
  Projection(BandSums own, BandSums terms, const Values& squared_drifts, const Weights& weights)
      : exact(std::move(terms.plain)), bound(std::move(terms.squares)) {
    for (size_t i = 0; i < bound.size(); ++i)
      bound[i] = std::sqrt(bound[i] + weights.drift_factor * squared_drifts[i]) + weights.underflow;
    const Values& squares = weights.of_results.squares;
    norm = std::sqrt(std::reduce(own.squares.begin(), own.squares.end()));
    weight = std::sqrt(std::reduce(squares.begin(), squares.end()) /
                       static_cast<double>(squares.size()));
    recorded = std::move(own.plain);
  }

  Values recorded;
  Values exact;
  Values bound;
  // Of the recorded result itself, with its channels weighted; and the RMS of the weights.
  double norm;
  double weight;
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

Screening Decide(const Evidence& evidence, const Projection& sums, Limits limits) {
  const Recorded& result = evidence.outputs[0];
  const double bound = Norm(sums.bound), exact = Norm(sums.exact),
               pooled = bound / std::sqrt(sums.bound.size());
  double squared_error = 0, largest_error = 0, worst_share = 0;
  for (size_t i = 0; i < sums.bound.size(); ++i) {
    const double error = std::abs(sums.recorded[i] - sums.exact[i]);
    squared_error += error * error;
    largest_error = Larger(largest_error, error);
    worst_share = Larger(worst_share, error / (limits.element * (sums.bound[i] + pooled)));
  }
  const double error = std::sqrt(squared_error),
               rms = sums.norm / sums.weight / std::sqrt(result.size()),
               ratio = std::max(worst_share, error / (limits.norm * bound));
  // The most that the rule's own test of the norm could allow.
  const double widest = std::ranges::max(sums.bound),
               allowed_norm = (limits.norm + 2) * bound + limits.element * widest;
  const bool is_zero = sums.norm == 0 && exact == 0;
  const bool is_sharp =
      evidence.rounding.product_unit > 0 ||
      (largest_error <= kLargestStray * rms && error <= kLargestRelativeError * exact);
  if (!std::isfinite(error + bound) || ratio > kPassingShare || !is_sharp ||
      (!is_zero && sums.norm <= allowed_norm))
    return std::nullopt;
  return std::vector{
      Assessment{.outcome = v1::AUDIT_OUTCOME_WITHIN_BOUND,
                 .ratio = ratio,
                 .relative_error = Share(error, sums.norm),
                 .zero_within_bound = is_zero,
                 .by_bands = true,
                 .smallest_scale = (1 + ratio) * allowed_norm / std::min(exact, sums.norm),
                 .smallest_element = (1 + ratio) * limits.element * (widest + pooled) / rms,
                 .fingerprint = DigestOf(result)}};
}

// A pass whose result is an image. `axis` is that of its channels in the filters.
Screening ScreenImage(const Evidence& evidence, const std::vector<SumShape>& shapes, Axis axis,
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
  return Decide(evidence, projection, kProductSum);
}

// The running sums stray as that of dy does.
std::vector<SumShape> SumsOfBackwardWeights(const Recorded& dy, const Rounding& rounding) {
  const Survey survey(Terms::Of(dy));
  std::vector<SumShape> sums;
  for (int64_t c = 0; c < dy.shape().c; ++c) {
    const Survey::Channel& channel = survey.channels[c];
    const double drift = Share(channel.excursion, std::sqrt(channel.squares));
    sums.push_back(SumOfFilterGradient(survey, c, static_cast<double>(RowsOf(dy.shape())),
                                       drift * drift, rounding));
    sums.back().drift = drift;
  }
  return sums;
}

}  // namespace

Screening ScreenForward(const Evidence& convolution) {
  const Recorded &x = convolution.inputs[0], &y = convolution.outputs[0];
  if (!IsWorthScreening(convolution, convolution.inputs[1], y, y.shape().c)) return std::nullopt;
  return ScreenImage(convolution, SumsOfForward(convolution), Axis::kOutputs,
                     Reach::Forward(Slides::Of(convolution.operation), x.shape(), y.shape()),
                     ForwardTransformBounds(convolution));
}

Screening ScreenBackwardData(const Evidence& convolution) {
  const Recorded &dy = convolution.inputs[0], &dx = convolution.outputs[0];
  if (!IsWorthScreening(convolution, convolution.inputs[1], dy, dx.shape().c)) return std::nullopt;
  return ScreenImage(convolution, SumsOfBackwardData(convolution), Axis::kInputs,
                     Reach::Backward(Slides::Of(convolution.operation), dx.shape(), dy.shape()),
                     BackwardDataTransformBounds(convolution));
}

Screening ScreenBackwardWeights(const Evidence& convolution) {
  const Recorded &x = convolution.inputs[0], &dy = convolution.inputs[1],
                 &dweight = convolution.outputs[0];
  if (!IsWorthScreening(convolution, dweight, dy, dy.shape().c)) return std::nullopt;
  const Weights weights(SumsOfBackwardWeights(dy, convolution.rounding), convolution.rounding);
  FilterGradient gradient =
      Correlate(x, SumBands(dy, weights.of_terms),
                Reach::Forward(Slides::Of(convolution.operation), x.shape(), dy.shape()),
                dy.shape().pixels());
  Projection projection(SumFilters(dweight, Axis::kOutputs, weights.of_results),
                        std::move(gradient.sums), Squared(gradient.drift), weights);
  AddFilterTransformBounds(BackwardWeightsTransformBounds(convolution), dweight.shape(), weights,
                           projection.bound);

  Screening screening = Decide(convolution, projection, kWeightGradient);
  if (!screening || convolution.outputs.size() == 1) return screening;
  screening->push_back(
      Assess(convolution.outputs[1], BiasGradient(convolution), convolution.rounding));
  return screening->back().outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND ? screening : std::nullopt;
}

}  // namespace zooparity::audit
