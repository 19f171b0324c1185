#ifndef ZOOPARITY_JUDGE_RULES_BROADCAST_H_
#define ZOOPARITY_JUDGE_RULES_BROADCAST_H_

#include <cmath>

#include "judge/rules/sums.h"

namespace zooparity::audit::broadcast {

template <typename E>
void Multiply(E& e, const EvidenceFor<E>& evidence) {
  const Rounding rounding = evidence.rounding;
  const auto at = [=] ZOOPARITY_KERNEL(double x, double factor) {
    const double product = x * factor, underflow = 1 + std::abs(x) + std::abs(factor);
    return BoundedValue{product, rounding.unit * std::abs(product) + rounding.tiny * underflow};
  };
  e.Expect(0, kWorstCase, e.Elementwise(at, evidence.inputs[0], evidence.inputs[1]));
}

template <typename E>
void Add(E& e, const EvidenceFor<E>& evidence) {
  const Rounding rounding = evidence.rounding;
  const auto at = [=] ZOOPARITY_KERNEL(double x, double term) {
    return BoundedValue{x + term, rounding.unit * std::abs(x + term) + 2 * rounding.tiny};
  };
  e.Expect(0, kWorstCase, e.Elementwise(at, evidence.inputs[0], evidence.inputs[1]));
}

template <typename E>
void Reduce(E& e, const EvidenceFor<E>& evidence) {
  const auto& x = evidence.inputs[0];
  const Nchw& kept = evidence.outputs[0].shape();
  ExpectSums(e, 0,
             evidence.inputs.size() > 1
                 ? SumsOfProducts(e, x, evidence.inputs[1], kept, evidence.rounding)
                 : SumsOfElements(e, x, kept, evidence.rounding));
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[MULTIPLY] = {Multiply<E>};
  rules[BROADCAST_ADD] = {Add<E>};
  rules[REDUCE_SUM] = Rule<E>{Reduce<E>}.WithPartialSums(Always);
}

}  // namespace zooparity::audit::broadcast

#endif  // ZOOPARITY_JUDGE_RULES_BROADCAST_H_
