#ifndef ZOOPARITY_JUDGE_RULES_EMBEDDING_H_
#define ZOOPARITY_JUDGE_RULES_EMBEDDING_H_

#include "judge/rules/primitives.h"

namespace zooparity::audit::embedding {

Expectations Forward(const Evidence& evidence);
Expectations Backward(const Evidence& evidence);

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[EMBEDDING] = {OnHost<E, Forward>};
  rules[EMBEDDING_BACKWARD] = {OnHost<E, Backward>};
}

}  // namespace zooparity::audit::embedding

#endif  // ZOOPARITY_JUDGE_RULES_EMBEDDING_H_
