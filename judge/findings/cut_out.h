#ifndef ZOOPARITY_JUDGE_FINDINGS_CUT_OUT_H_
#define ZOOPARITY_JUDGE_FINDINGS_CUT_OUT_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "core/recording/recording.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// One operation of `side` as a recording of its own, in that side's layouts. The values are from
// `source`: the same recording or, if that was lost, another side's, whose outputs are left out.
// The result is empty if it would pass `most_bytes`.
absl::StatusOr<wire::Excerpt> CutOut(const Recording& side, int operation, const Recording& source,
                                     int64_t most_bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_FINDINGS_CUT_OUT_H_
