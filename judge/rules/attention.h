#ifndef ZOOPARITY_JUDGE_RULES_ATTENTION_H_
#define ZOOPARITY_JUDGE_RULES_ATTENTION_H_

#include "judge/rules/primitives.h"

namespace zooparity::audit::attention {

Expectations Forward(const Evidence& evidence);
// From the side's own output and log-sums.
Expectations Backward(const Evidence& evidence);

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[ATTENTION] = Rule<E>{OnHost<E, Forward>}.TakingInfinities().WithNarrowIntermediates();
  rules[ATTENTION_BACKWARD] =
      Rule<E>{OnHost<E, Backward>}.TakingInfinities().WithNarrowIntermediates();
}

}  // namespace zooparity::audit::attention

#endif  // ZOOPARITY_JUDGE_RULES_ATTENTION_H_
