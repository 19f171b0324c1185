#ifndef ZOOPARITY_SERVER_WORKFLOWS_SHRINK_REPLAY_REQUEST_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SHRINK_REPLAY_REQUEST_H_

#include "core/recording/reproducer.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Fills in what a replay leaves open from the header of its reproducer. On the recorded side, that
// includes the implementation and any fault that was planted.
void CompleteReplay(const RecordingHeader& header, v1::Comparison& request);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SHRINK_REPLAY_REQUEST_H_
