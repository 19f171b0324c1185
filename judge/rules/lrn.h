#ifndef ZOOPARITY_JUDGE_RULES_LRN_H_
#define ZOOPARITY_JUDGE_RULES_LRN_H_

#include "judge/rules/primitives.h"

namespace zooparity::audit::lrn {

Expectations Forward(const Evidence& evidence);
Expectations Backward(const Evidence& evidence);

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[LRN] = {OnHost<E, Forward>};
  rules[LRN_BACKWARD] = {OnHost<E, Backward>};
}

}  // namespace zooparity::audit::lrn

#endif  // ZOOPARITY_JUDGE_RULES_LRN_H_
