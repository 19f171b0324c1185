#ifndef ZOOPARITY_JUDGE_RULES_CONVOLUTION_SCREEN_H_
#define ZOOPARITY_JUDGE_RULES_CONVOLUTION_SCREEN_H_

#include <cmath>
#include <vector>

#include "core/program/formats.h"
#include "judge/rules/convolution_sums.h"

// A convolution is linear. So a weighted sum of its result's channels is itself a convolution, with
// the filters summed likewise, and costs as much as one channel. The screens test such a sum for
// each band of channels.

namespace zooparity::audit::convolution {

// Below these the rule itself is about as quick.
inline constexpr int64_t kFewestChannels = 16;
inline constexpr double kFewestProducts = 1 << 22;

// `channels` of the result are summed in bands.
template <typename Operand>
bool IsWorthScreening(const EvidenceOn<Operand>& evidence, const Operand& filters,
                      const Windowing& windowing, int64_t channels) {
  const double products = static_cast<double>(filters.size()) *
                          static_cast<double>(windowing.y.n * windowing.y.pixels());
  // The sums' own rounding must not count, and against an fp64 side it would. In a sum of narrow
  // elements, the rounding of each would hide all else.
  return evidence.rounding.unit > Rounding::Of(v1::PRECISION_FP64).unit &&
         !IsNarrow(evidence.outputs[0].type()) && GroupsOf(evidence.operation) == 1 &&
         channels >= kFewestChannels && products >= kFewestProducts;
}

// An element's squared bound is near the sum of its squared terms times one factor, plus its
// squared drift times another.
struct BoundFactors {
  // A drift that `sum` has follows the terms.
  ZOOPARITY_HOST_DEVICE BoundFactors(SumShape sum, Rounding rounding) {
    rounding.tiny = 0;
    sum.squares = 1;
    const double by_terms = ProductSumBound(sum, rounding);
    sum.squares = 0;
    sum.drift = 1;
    const double by_drift = ProductSumBound(sum, rounding);
    of_terms = by_terms * by_terms;
    of_drift = by_drift * by_drift;
  }

  double of_terms;
  double of_drift;
};

// The weights of a result's channels in the sums of their bands.
struct Weights {
  // Channels round independently, so a band's bound is the root of its elements' squared bounds.
  ZOOPARITY_HOST_DEVICE double Bound(double squared_terms, double squared_drifts) const {
    return std::sqrt(squared_terms + shared->first * squared_drifts) + shared->second;
  }
  // One past the last channel of a band.
  ZOOPARITY_HOST_DEVICE int64_t EndOf(int64_t band) const {
    return (band + 1) * kBandChannels < channels ? (band + 1) * kBandChannels : channels;
  }

  int64_t channels, bands;
  const BandSum* of_results;
  // The weights of their squares have BoundFactors::of_terms in them.
  const BandSum* of_terms = nullptr;
  // The least BoundFactors::of_drift of any channel, and what underflow adds to a bound.
  const Pair* shared = nullptr;
};

template <typename E>
Weights WeightsOf(E& e, const SumShape* sums, int64_t channels, Rounding rounding) {
  std::vector<BandSum> drawn;
  for (const double weight : BandWeights(channels)) drawn.push_back({weight, weight * weight});
  const Weights plain{channels, BandsOf(channels), e.Constant(drawn)};
  const auto* const of_terms = Map<BandSum>(e, channels, [=] ZOOPARITY_KERNEL(int64_t c) {
    return BandSum{plain.of_results[c].plain,
                   plain.of_results[c].squares * BoundFactors(sums[c], rounding).of_terms};
  });
  const auto* const of_drifts = Map<double>(e, plain.bands, [=] ZOOPARITY_KERNEL(int64_t band) {
    double least = INFINITY;
    for (int64_t c = band * kBandChannels; c < plain.EndOf(band); ++c)
      least = Smaller(least, BoundFactors(sums[c], rounding).of_drift);
    return least;
  });
  const auto* const shared = Map<Pair>(e, 1, [=] ZOOPARITY_KERNEL(int64_t /*i*/) {
    double least = INFINITY;
    for (int64_t band = 0; band < plain.bands; ++band) least = Smaller(least, of_drifts[band]);
    return Pair{least, sums[0].terms * rounding.tiny};
  });
  return {channels, plain.bands, plain.of_results, of_terms, shared};
}

// What a transform adds to the bounds of bands: for each of `rows`, and then for each band. It is
// null if `planes` is.
template <typename E>
const double* BandTransformBounds(E& e, const double* planes, int64_t rows, int64_t row_stride,
                                  int64_t channel_stride, Weights weights) {
  if (planes == nullptr) return nullptr;
  return Map<double>(e, rows * weights.bands, [=] ZOOPARITY_KERNEL(int64_t i) {
    const int64_t row = i / weights.bands, band = i % weights.bands;
    BandSum sum{};
    for (int64_t c = band * kBandChannels; c < weights.EndOf(band); ++c)
      sum.Add(weights.of_results[c], planes[row * row_stride + c * channel_stride]);
    return std::sqrt(sum.squares);
  });
}

// For a pass whose result is an image. `bias` is null, or has it in its first row.
template <typename E>
void ScreenImage(E& e, const EvidenceFor<E>& evidence, Direction direction,
                 const typename E::Operand* bias, Limits limits) {
  const auto &source = evidence.inputs[0], &filters = evidence.inputs[1],
             &result = evidence.outputs[0];
  const Nchw& shape = result.shape();
  const bool is_forward = direction == Direction::kForward;
  const Windowing windowing{Slides::Of(evidence.operation), is_forward ? source.shape() : shape,
                            is_forward ? shape : source.shape()};
  if (!IsWorthScreening(evidence, filters, windowing, shape.c)) return;

  const Weights weights =
      WeightsOf(e, SumsOfImage(e, evidence, direction), shape.c, evidence.rounding);
  const FilterAxis axis = is_forward ? FilterAxis::kOutputs : FilterAxis::kInputs;
  const typename E::Bands terms =
      e.Convolve(source, e.SumFilters(filters, axis, weights.of_terms), windowing, direction);
  const typename E::Bands own = e.SumBands(result, weights.of_results);
  const bool has_bias = bias != nullptr;
  const auto biases = e.Elements(has_bias ? *bias : result);
  const auto* const of_biases = Map<BandSum>(e, weights.bands, [=] ZOOPARITY_KERNEL(int64_t band) {
    BandSum sum{};
    for (int64_t c = band * kBandChannels; has_bias && c < weights.EndOf(band); ++c)
      sum.Add(weights.of_terms[c], biases.At(0, c, 0));
    return sum;
  });
  const double* const transform = BandTransformBounds(
      e, ImageTransformBounds(e, evidence, direction), shape.n, shape.c, 1, weights);
  const int64_t pixels = shape.pixels();
  e.ExpectBands({shape.c, limits}, own, [=] ZOOPARITY_KERNEL(int64_t row, int64_t band) {
    BandSum sum = terms(row, band);
    sum.Join(of_biases[band]);
    // Each sum drifts as far as its own result.
    const double bound = weights.Bound(sum.squares, own(row, band).squares);
    return BoundedValue{sum.plain, transform == nullptr
                                       ? bound
                                       : bound + transform[row / pixels * weights.bands + band]};
  });
}

template <typename E, Direction kDirection>
void ScreenPass(E& e, const EvidenceFor<E>& evidence) {
  if (evidence.inputs.size() == 2)
    return ScreenImage(e, evidence, kDirection, nullptr, kProductSum);
  const typename E::Operand bias = e.ByChannel(evidence.inputs[2]);
  ScreenImage(e, evidence, kDirection, &bias, kProductSum);
}

template <typename E>
void ScreenBackwardWeights(E& e, const EvidenceFor<E>& evidence) {
  const auto &x = evidence.inputs[0], &dy = evidence.inputs[1], &result = evidence.outputs[0];
  const int64_t outputs = dy.shape().c, inputs = x.shape().c;
  const Windowing windowing{Slides::Of(evidence.operation), x.shape(), dy.shape()};
  if (!IsWorthScreening(evidence, result, windowing, outputs)) return;

  // The running sums stray as that of dy does.
  const typename E::Surveyed survey = SurveyOfDy(e, evidence);
  const ChannelSurvey* const channels = survey.sums;
  const auto* const drifts = Map<double>(
      e, outputs, [=] ZOOPARITY_KERNEL(int64_t c) { return channels[c].LikelyDriftOfProducts(); });
  const Weights weights =
      WeightsOf(e, SumsOfFilters(e, survey, drifts, evidence.rounding), outputs, evidence.rounding);
  const BandGradient* const gradients = e.Correlate(x, e.SumBands(dy, weights.of_terms), windowing);
  const typename E::Bands own = e.SumFilters(result, FilterAxis::kOutputs, weights.of_results);
  const double* const transform =
      BandTransformBounds(e, FilterTransformBounds(e, evidence), inputs, 1, inputs, weights);
  e.ExpectBands(
      {outputs, kWeightGradient, /*is_of_filters=*/true}, own,
      [=] ZOOPARITY_KERNEL(int64_t row, int64_t band) {
        const BandGradient gradient = gradients[row * weights.bands + band];
        const double bound = weights.Bound(gradient.sum.squares, gradient.drift * gradient.drift);
        return BoundedValue{
            gradient.sum.plain,
            transform == nullptr ? bound : bound + transform[row % inputs * weights.bands + band]};
      });
  ExpectBiasGradient(e, evidence);
}

}  // namespace zooparity::audit::convolution

#endif  // ZOOPARITY_JUDGE_RULES_CONVOLUTION_SCREEN_H_
