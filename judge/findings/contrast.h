#ifndef ZOOPARITY_JUDGE_FINDINGS_CONTRAST_H_
#define ZOOPARITY_JUDGE_FINDINGS_CONTRAST_H_

#include "core/recording/recording.h"

namespace zooparity {

// How far apart two recordings of one step of a model are, and which choices they made differently.
// The caller names them.
v1::Contrast ContrastOf(const Recording& recording, const Recording& against, bool list_flips);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_FINDINGS_CONTRAST_H_
