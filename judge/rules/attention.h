#ifndef ZOOPARITY_JUDGE_RULES_ATTENTION_H_
#define ZOOPARITY_JUDGE_RULES_ATTENTION_H_

#include "judge/rules/primitives.h"

namespace zooparity::audit::attention {

Expectations Forward(const Evidence& evidence);
// From the side's own output and log-sums.
Expectations Backward(const Evidence& evidence);

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[ATTENTION] = {.expect = OnHost<E, Forward>, .takes_infinities = true};
  rules[ATTENTION_BACKWARD] = {.expect = OnHost<E, Backward>, .takes_infinities = true};
}

}  // namespace zooparity::audit::attention

#endif  // ZOOPARITY_JUDGE_RULES_ATTENTION_H_
