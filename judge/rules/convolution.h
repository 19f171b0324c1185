#ifndef ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_
#define ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_

#include <functional>

#include "judge/rules/convolution_screen.h"
#include "judge/rules/convolution_sums.h"

// A dense layer is the 1x1 convolution of one-pixel images.

namespace zooparity::audit::convolution {

// These work out every element, on the host. The arrays are those of convolution_sums.h.
Expectation ImageInFull(const Evidence& evidence, Direction direction, const SumShape* sums,
                        const double* transform);
Expectation FiltersInFull(const Evidence& evidence, const ChannelSurvey* dy,
                          const std::function<const SumShape*(const double*)>& sums_of_drifts,
                          const double* transform);

template <typename E, Direction kDirection>
void Pass([[maybe_unused]] E& e, [[maybe_unused]] const EvidenceFor<E>& evidence) {
  if constexpr (E::kIsHost) {
    e.Expect(ImageInFull(evidence, kDirection, SumsOfImage(e, evidence, kDirection),
                         ImageTransformBounds(e, evidence, kDirection)));
  }
}

template <typename E>
void BackwardWeights([[maybe_unused]] E& e, [[maybe_unused]] const EvidenceFor<E>& evidence) {
  if constexpr (E::kIsHost) {
    const typename E::Surveyed dy = SurveyOfDy(e, evidence);
    const auto sums = [&](const double* drifts) {
      return SumsOfFilters(e, dy, drifts, evidence.rounding);
    };
    e.Expect(FiltersInFull(evidence, dy.sums, sums, FilterTransformBounds(e, evidence)));
    ExpectBiasGradient(e, evidence);
  }
}

template <typename E>
void AddTo(Rules<E>& rules) {
  constexpr Direction kForward = Direction::kForward, kBackward = Direction::kBackward;
  rules[CONVOLUTION] = rules[DENSE] =
      Rule<E>{Pass<E, kForward>}.WithScreen(ScreenPass<E, kForward>).WithPartialSums(Always);
  rules[FUSED_CONVOLUTION] = Rule<E>{Pass<E, kForward>}.WithPartialSums(Always);
  rules[CONVOLUTION_BACKWARD_DATA] = rules[DENSE_BACKWARD_DATA] = rules[TRANSPOSED_CONVOLUTION] =
      Rule<E>{Pass<E, kBackward>}.WithScreen(ScreenPass<E, kBackward>).WithPartialSums(Always);
  rules[CONVOLUTION_BACKWARD_WEIGHTS] = rules[DENSE_BACKWARD_WEIGHTS] =
      Rule<E>{BackwardWeights<E>}.WithScreen(ScreenBackwardWeights<E>).WithPartialSums(Always);
}

}  // namespace zooparity::audit::convolution

#endif  // ZOOPARITY_JUDGE_RULES_CONVOLUTION_H_
