#ifndef ZOOPARITY_JUDGE_RULES_LOSS_H_
#define ZOOPARITY_JUDGE_RULES_LOSS_H_

#include <cmath>

#include "judge/rules/softmax.h"

namespace zooparity::audit::loss {

// The loss is judged from the side's own log-probabilities.
template <typename E>
void CrossEntropy(E& e, const EvidenceFor<E>& evidence) {
  softmax::LogSoftmax(e, evidence);
  const auto labels = e.Elements(evidence.inputs[1]), own = e.Elements(evidence.outputs[0]);
  const int64_t samples = evidence.outputs[0].shape().n;
  const auto classes = static_cast<double>(evidence.outputs[0].shape().c);
  const Rounding rounding = evidence.rounding;
  e.ExpectAt(1, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates /*at*/) {
    double sum = 0, magnitude = 0;
    for (int64_t n = 0; n < samples; ++n) {
      // A file may hold any number as a label.
      const double label = labels[n];
      const bool is_class = label >= 0 && label < classes && label == std::trunc(label);
      const double log_probability = is_class ? own.At(n, static_cast<int64_t>(label), 0) : NAN;
      sum -= log_probability;
      magnitude += std::abs(log_probability);
    }
    const auto batch = static_cast<double>(samples);
    return BoundedValue{sum / batch,
                        (batch + 1) * (rounding.unit * magnitude / batch + rounding.tiny)};
  });
}

template <typename E>
void CrossEntropyBackward(E& e, const EvidenceFor<E>& evidence) {
  const auto logarithms = e.Elements(evidence.inputs[0]), labels = e.Elements(evidence.inputs[1]);
  const auto batch = static_cast<double>(evidence.inputs[0].shape().n);
  const Rounding rounding = evidence.rounding;
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const double logarithm = logarithms.At(at.sample, at.channel, 0),
                 probability = std::exp(logarithm),
                 target = labels[at.sample] == static_cast<double>(at.channel) ? 1 : 0,
                 units = (kExpUnits + 3 + std::abs(logarithm)) * probability + 2 * target;
    return BoundedValue{(probability - target) / batch,
                        rounding.unit * units / batch + softmax::ExpUnderflow(rounding)};
  });
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[CROSS_ENTROPY] = {CrossEntropy<E>};
  rules[CROSS_ENTROPY_BACKWARD] = {CrossEntropyBackward<E>};
}

}  // namespace zooparity::audit::loss

#endif  // ZOOPARITY_JUDGE_RULES_LOSS_H_
