#ifndef ZOOPARITY_JUDGE_RULES_RESAMPLE_H_
#define ZOOPARITY_JUDGE_RULES_RESAMPLE_H_

#include "judge/rules/primitives.h"

namespace zooparity::audit::resample {

Expectations Resample(const Evidence& evidence);

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[RESAMPLE] = rules[RESAMPLE_BACKWARD] = {OnHost<E, Resample>};
}

}  // namespace zooparity::audit::resample

#endif  // ZOOPARITY_JUDGE_RULES_RESAMPLE_H_
