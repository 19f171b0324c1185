#ifndef ZOOPARITY_JUDGE_RULES_RULES_H_
#define ZOOPARITY_JUDGE_RULES_RULES_H_

#include <map>

#include "judge/bounds/expectation.h"

namespace zooparity::audit {

using Rules = std::map<Opcode, Expectations (*)(const Evidence&)>;

// What the rule for `opcode` expects of this evidence, which may be of another operation.
Expectations ExpectationsOf(Opcode opcode, const Evidence& evidence);

// Turns a whole expectation into that of its activation.
void Activate(const Activation& activation, const Rounding& rounding, Expectation& expected);

void AddActivations(Rules& rules);
void AddAttention(Rules& rules);
void AddBatchNorm(Rules& rules);
void AddBroadcasts(Rules& rules);
void AddConvolutions(Rules& rules);
void AddFormulas(Rules& rules);
void AddFusions(Rules& rules);
void AddLosses(Rules& rules);
void AddLrn(Rules& rules);
void AddMatrixProducts(Rules& rules);
void AddMovements(Rules& rules);
void AddNormalizations(Rules& rules);
void AddPooling(Rules& rules);
void AddResampling(Rules& rules);
void AddSoftmax(Rules& rules);
void AddSums(Rules& rules);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_RULES_H_
