#ifndef ZOOPARITY_JUDGE_FINDINGS_RESULTS_H_
#define ZOOPARITY_JUDGE_FINDINGS_RESULTS_H_

#include "core/recording/recording.h"
#include "zooparity/wire.pb.h"

// What the model itself said, as a report gives it.

namespace zooparity {

// Adds nothing for a model that is no classifier.
void AddPredictions(int side, const Recording& recording, wire::Judgement& judgement);

void AddOutputs(int side, const Recording& recording, wire::Judgement& judgement);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_FINDINGS_RESULTS_H_
