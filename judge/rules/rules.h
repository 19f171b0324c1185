#ifndef ZOOPARITY_JUDGE_RULES_RULES_H_
#define ZOOPARITY_JUDGE_RULES_RULES_H_

#include "judge/rules/activation.h"
#include "judge/rules/attention.h"
#include "judge/rules/broadcast.h"
#include "judge/rules/convolution.h"
#include "judge/rules/embedding.h"
#include "judge/rules/formula.h"
#include "judge/rules/loss.h"
#include "judge/rules/lrn.h"
#include "judge/rules/matrices.h"
#include "judge/rules/movement.h"
#include "judge/rules/normalization.h"
#include "judge/rules/pooling.h"
#include "judge/rules/resample.h"
#include "judge/rules/rms_norm.h"
#include "judge/rules/softmax.h"
#include "judge/rules/weighted_sum.h"

namespace zooparity::audit {

// The list of rules. Each executor instantiates it in one source file. Every opcode has an entry,
// which a test checks.
template <typename E>
Rules<E> AllRules() {
  Rules<E> rules;
  activation::AddTo(rules);
  attention::AddTo(rules);
  broadcast::AddTo(rules);
  convolution::AddTo(rules);
  embedding::AddTo(rules);
  formula::AddTo(rules);
  loss::AddTo(rules);
  lrn::AddTo(rules);
  matrices::AddTo(rules);
  movement::AddTo(rules);
  normalization::AddTo(rules);
  pooling::AddTo(rules);
  resample::AddTo(rules);
  rms_norm::AddTo(rules);
  softmax::AddTo(rules);
  weighted_sum::AddTo(rules);
  rules[OPAQUE] = rules[WITNESSED] = rules[REGION] = {nullptr};
  return rules;
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_RULES_H_
