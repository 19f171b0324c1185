#ifndef ZOOPARITY_JUDGE_RULES_CONVOLUTION_SUMS_H_
#define ZOOPARITY_JUDGE_RULES_CONVOLUTION_SUMS_H_

#include "judge/rules/sums.h"

// What the bounds of a convolution's passes depend on. The rules and their screens share it.

namespace zooparity::audit::convolution {

// Where the weights of a channel are equal, so are its terms.
template <typename E>
const SumShape* SumsWith(E& e, const EqualPairs* pairs, int64_t channels, int64_t terms) {
  return Map<SumShape>(e, channels, [=] ZOOPARITY_KERNEL(int64_t c) {
    return SumWithWeights(static_cast<double>(terms), pairs[c].share);
  });
}

// For each channel of an image that a pass gives: the number of an element's terms, and how they
// repeat.
template <typename E>
const SumShape* SumsOfImage(E& e, const EvidenceFor<E>& evidence, Direction direction) {
  const Nchw& shape = evidence.inputs[1].shape();
  const auto weight = e.Elements(evidence.inputs[1]);
  const bool is_forward = direction == Direction::kForward;
  const int64_t taps = shape.pixels(), in = shape.c, out = shape.n / GroupsOf(evidence.operation),
                terms = is_forward ? in * taps + std::ssize(evidence.inputs) - 2 : out * taps,
                channels = evidence.outputs[0].shape().c;
  const auto factor = [=] ZOOPARITY_KERNEL(int64_t c, int64_t i) {
    return is_forward ? weight.At(c, i / taps % in, i % taps)
                      : weight.At(c / in * out + i / taps, c % in, i % taps);
  };
  return SumsWith(e, EqualFactors(e, channels, terms, evidence.rounding.unit, factor), channels,
                  terms);
}

template <typename E>
typename E::Surveyed SurveyOfDy(E& e, const EvidenceFor<E>& evidence) {
  const auto& dy = evidence.inputs[1];
  return e.Survey(e.Terms(ChannelsOf(dy.shape()), dy));
}

// The same for each filter's gradient. A relative drift is how far its running sums stray, over the
// root of the sum of their squared terms.
template <typename E>
const SumShape* SumsOfFilters(E& e, const typename E::Surveyed& dy, const double* relative_drifts,
                              Rounding rounding) {
  const ChannelSurvey* const channels = dy.sums;
  const auto terms = static_cast<double>(dy.terms);
  const EqualPairs* const pairs =
      e.PairsIn(dy.samples, Map<double>(e, dy.count, [=] ZOOPARITY_KERNEL(int64_t c) {
                  return channels[c].ProductTolerance(relative_drifts[c], rounding);
                }));
  return Map<SumShape>(e, dy.count, [=] ZOOPARITY_KERNEL(int64_t c) {
    return channels[c].SumOfProducts(terms, relative_drifts[c], pairs[c]);
  });
}

template <typename E>
void ExpectBiasGradient(E& e, const EvidenceFor<E>& evidence) {
  if (evidence.outputs.size() == 1) return;
  const auto& dy = evidence.inputs[1];
  ExpectSums(e, 1, Sums(e, e.Terms(ChannelsOf(dy.shape()), dy), evidence.rounding));
}

// An FFT or Winograd kernel mixes all the pixels of a tile, so an element inherits the rounding
// error of its largest neighbours even where its own terms are zero. The tiles are the library's
// secret, so each plane counts as one. This gives what that adds to the bounds in each plane of an
// image, by sample and then by channel. It is null for a direct kernel.
template <typename E>
const double* ImageTransformBounds(E& e, const EvidenceFor<E>& evidence, Direction direction) {
  const Rounding rounding = evidence.rounding;
  if (rounding.transform_growth == 0) return nullptr;
  const Plane *const image = e.Planes(evidence.inputs[0]), *const filters =
                                                               e.Planes(evidence.inputs[1]);
  const Nchw &weight = evidence.inputs[1].shape(), &result = evidence.outputs[0].shape();
  const bool is_forward = direction == Direction::kForward;
  const int64_t in = weight.c, out = weight.n / GroupsOf(evidence.operation),
                sources = evidence.inputs[0].shape().c, channels = result.c;
  return Map<double>(e, result.n * channels, [=] ZOOPARITY_KERNEL(int64_t plane) {
    const int64_t c = plane % channels, depth = is_forward ? in : out,
                  first = (is_forward ? c / out : c / in) * depth, step = is_forward ? 1 : in;
    const Plane *const read = image + plane / channels * sources + first,
                       *const filter = filters + (is_forward ? c * in : first * in + c % in);
    double energy = 0;
    for (int64_t i = 0; i < depth; ++i) energy += read[i].peak * filter[i * step].energy;
    return TransformBound(energy, static_cast<double>(depth), rounding);
  });
}

// The same for the gradient of filters, by output channel and then by input channel.
template <typename E>
const double* FilterTransformBounds(E& e, const EvidenceFor<E>& evidence) {
  const Rounding rounding = evidence.rounding;
  if (rounding.transform_growth == 0) return nullptr;
  const Plane *const x = e.Planes(evidence.inputs[0]), *const dy = e.Planes(evidence.inputs[1]);
  const Nchw& shape = evidence.inputs[1].shape();
  const int64_t groups = GroupsOf(evidence.operation), samples = shape.n, outputs = shape.c,
                inputs = evidence.inputs[0].shape().c, in = inputs / groups, out = outputs / groups;
  const double tiles = static_cast<double>(samples * shape.pixels()) / kPixelsPerTile;
  return Map<double>(e, outputs * in, [=] ZOOPARITY_KERNEL(int64_t plane) {
    const int64_t k = plane / in, c = k / out * in + plane % in;
    double energy = 0;
    for (int64_t n = 0; n < samples; ++n)
      energy += dy[n * outputs + k].energy * x[n * inputs + c].peak;
    return TransformBound(energy, tiles, rounding);
  });
}

}  // namespace zooparity::audit::convolution

#endif  // ZOOPARITY_JUDGE_RULES_CONVOLUTION_SUMS_H_
