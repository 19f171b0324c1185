#ifndef ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_
#define ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_

#include <algorithm>
#include <cmath>

#include "judge/rules/activation_functions.h"
#include "judge/rules/convolution_screen.h"
#include "judge/rules/convolution_sums.h"
#include "judge/rules/product_terms.h"

// A dense layer is the 1x1 convolution of one-pixel images.

namespace zooparity::audit::convolution {

// A transform divides by its number of points only at the end, and so can overflow on the way to a
// finite result. Its plane is a tile of 32 by 32, or the image padded to powers of two.
template <typename Operand>
double HeadroomOfTransform(const EvidenceOn<Operand>& evidence) {
  if (evidence.rounding.transform_growth == 0) return 1;
  const int64_t pixels =
      std::max(evidence.inputs[0].shape().pixels(), evidence.outputs[0].shape().pixels());
  return std::max(32.0 * 32, 4 * static_cast<double>(pixels));
}

// What lies inside a fused kernel is never recorded, so the sum's bound is carried through the
// activation. The function's own bound is a worst case, and keeps its factor under typical limits.
class FusedActivation {
 public:
  explicit FusedActivation(const Operation& operation)
      : is_there_(operation.opcode() == FUSED_CONVOLUTION &&
                  operation.attributes().has_activation()),
        function_(operation.attributes().activation()),
        slope_(function_.SteepestSlope()) {}

  ZOOPARITY_HOST_DEVICE BoundedValue Of(BoundedValue sum, const Rounding& rounding) const {
    if (!is_there_) return sum;
    const Local local = function_.At(sum.exact);
    return {local.value,
            slope_ * sum.bound + kFactor * (rounding.unit * local.value_units + rounding.tiny)};
  }

 private:
  static constexpr double kFactor = kWorstCase.element;

  bool is_there_;
  ActivationFunction function_;
  double slope_;
};

// For a pass whose result is an image.
template <typename E>
void ImageInFull(E& e, const EvidenceFor<E>& evidence, Direction direction) {
  const auto &source = evidence.inputs[0], &filters = evidence.inputs[1];
  const Nchw& shape = evidence.outputs[0].shape();
  const bool is_forward = direction == Direction::kForward,
             has_addend = evidence.attributes().has_addend(),
             has_bias = evidence.inputs.size() > (has_addend ? 3 : 2);
  const Windowing windowing{Slides::Of(evidence.operation), is_forward ? source.shape() : shape,
                            is_forward ? shape : source.shape()};
  const SumShape* const sums = SumsOfImage(e, evidence, direction);
  const double* const transform = ImageTransformBounds(e, evidence, direction);
  const auto terms = e.TermsOfImage(source, filters, windowing, direction);
  const auto biases = e.Elements(evidence.inputs.back()),
             addends = e.Elements(evidence.inputs[has_addend ? 2 : 0]);
  const FusedActivation activation(evidence.operation);
  const Rounding rounding = evidence.rounding;
  const int64_t channels = shape.c;
  e.ExpectAt(0, kProductSum, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const Pair products = terms(at);
    const double bias = has_bias ? biases[at.channel] : 0,
                 addend = has_addend ? addends.At(at.sample, at.channel, at.pixel) : 0,
                 exact = products.first + (bias + addend);
    SumShape sum = sums[at.channel];
    sum.squares = products.second + bias * bias + addend * addend;
    // The addend may come first or last.
    sum.drift = Larger(std::abs(products.first + bias), std::abs(exact));
    const double extra = transform == nullptr ? 0 : transform[at.sample * channels + at.channel];
    return activation.Of({exact, ProductSumBound(sum, rounding) + extra}, rounding);
  });
  AllowHeadroom(e, HeadroomOfTransform(evidence));
}

template <typename E, Direction kDirection>
void Pass(E& e, const EvidenceFor<E>& evidence) {
  ImageInFull(e, evidence, kDirection);
}

// A filter's running sums stray, before they cancel, as that of its channel of dy does.
ZOOPARITY_HOST_DEVICE inline double DriftOf(const FilterTerms& terms, const ChannelSurvey& dy) {
  return dy.squares > 0 ? Larger(terms.drift, dy.excursion * std::sqrt(terms.squares / dy.squares))
                        : terms.drift;
}

template <typename E>
void BackwardWeights(E& e, const EvidenceFor<E>& evidence) {
  const auto &x = evidence.inputs[0], &dy = evidence.inputs[1];
  const Nchw& shape = evidence.outputs[0].shape();
  const int64_t taps = shape.pixels(), length = shape.c * taps;
  const Rounding rounding = evidence.rounding;
  const typename E::Surveyed survey = SurveyOfDy(e, evidence);
  const ChannelSurvey* const channels = survey.sums;
  const FilterTerms* const terms =
      e.TermsOfFilters(x, dy, shape, {Slides::Of(evidence.operation), x.shape(), dy.shape()});
  // It is NaN for a filter whose terms are all zero.
  auto* const relative_drifts = Allocate<double>(e, shape.n);
  e.ReduceRows(
      Pair{}, shape.n, length,
      [=] ZOOPARITY_KERNEL(int64_t k, int64_t place) {
        const FilterTerms& own = terms[k * length + place];
        const double drift = DriftOf(own, channels[k]);
        return Pair{own.squares, drift * drift};
      },
      [=] ZOOPARITY_KERNEL(int64_t k, Pair sums) {
        const auto [squares, drifts] = sums;
        relative_drifts[k] =
            squares > 0 && channels[k].squares > 0 ? std::sqrt(drifts / squares) : NAN;
      });
  const SumShape* const sums = SumsOfFilters(e, survey, relative_drifts, rounding);
  const double* const transform = FilterTransformBounds(e, evidence);
  auto* const expected = Allocate<BoundedValue>(e, shape.n * length);
  e.ForEachIn(shape.n, length, [=] ZOOPARITY_KERNEL(int64_t k, int64_t place) {
    const int64_t i = k * length + place;
    SumShape sum = std::isnan(relative_drifts[k]) ? SumShape{sums[k].terms} : sums[k];
    sum.squares = terms[i].squares;
    sum.drift = DriftOf(terms[i], channels[k]);
    expected[i] = {terms[i].sum, ProductSumBound(sum, rounding) +
                                     (transform == nullptr ? 0 : transform[i / taps])};
  });
  // These sums are the longest and have the widest bounds, but each output channel has its own dy.
  // Truncating to TF32, though, shrinks every product alike.
  e.ExpectFilters(expected, channels, /*are_independent=*/rounding.product_unit == 0);
  AllowHeadroom(e, HeadroomOfTransform(evidence));
  ExpectBiasGradient(e, evidence);
}

template <typename E>
void AddTo(Rules<E>& rules) {
  constexpr Direction kForward = Direction::kForward, kBackward = Direction::kBackward;
  const Rule<E> forward =
      Rule<E>{Pass<E, kForward>}.WithPartialSums(Always).WithTerms(TermsOfForwardPass);
  rules[CONVOLUTION] = rules[DENSE] = Rule<E>(forward).WithScreen(ScreenPass<E, kForward>);
  rules[FUSED_CONVOLUTION] = forward;
  rules[CONVOLUTION_BACKWARD_DATA] = rules[DENSE_BACKWARD_DATA] = rules[TRANSPOSED_CONVOLUTION] =
      Rule<E>{Pass<E, kBackward>}
          .WithScreen(ScreenPass<E, kBackward>)
          .WithPartialSums(Always)
          .WithTerms(TermsOfBackwardPass);
  rules[CONVOLUTION_BACKWARD_WEIGHTS] = rules[DENSE_BACKWARD_WEIGHTS] =
      Rule<E>{BackwardWeights<E>}
          .WithScreen(ScreenBackwardWeights<E>)
          .WithPartialSums(Always)
          .WithTerms(TermsOfWeightGradient);
}

}  // namespace zooparity::audit::convolution

#endif  // ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_
