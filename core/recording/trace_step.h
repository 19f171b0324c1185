#ifndef ZOOPARITY_CORE_RECORDING_TRACE_STEP_H_
#define ZOOPARITY_CORE_RECORDING_TRACE_STEP_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "zooparity/trace.pb.h"

namespace zooparity {

// Gives the length in bytes of the buffer at a position in the file, or 0 if there is none.
using BufferLength = std::function<int64_t(int64_t)>;

// Moves the program, the placements and the implementations out of a step that came from a file.
// It is refused unless the judge can read every tensor and audit every operation safely.
absl::StatusOr<Manifest> TakeManifest(TraceStep& step, const BufferLength& length_of);

// Makes a finding that came from a file fit for a report.
absl::Status CheckFinding(v1::Finding& finding);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_TRACE_STEP_H_
