#ifndef ZOOPARITY_CORE_RECORDING_TRACE_CHECKS_H_
#define ZOOPARITY_CORE_RECORDING_TRACE_CHECKS_H_

#include <cstdint>
#include <functional>
#include <optional>

#include "absl/status/statusor.h"
#include "zooparity/trace.pb.h"

// Checks the JSON records of a trace, and brings what has several forms into one.

namespace zooparity {

// Gives the length in bytes of the buffer at a position in the file, if there is one.
using BufferLength = std::function<std::optional<int64_t>(int64_t)>;

// Moves the program, the placements and the implementations out of a step. It is refused unless
// every tensor lies in a buffer.
absl::StatusOr<Manifest> TakeManifest(TraceStep& step, const BufferLength& length_of);

// Refuses a step unless the judge can audit every operation safely, and makes its names fit for a
// report. `rest` is what TakeManifest left. If the side died, `rest.death` says how and the program
// is dropped.
absl::Status CheckStep(Manifest& manifest, TraceStep& rest);

// Likewise for the trials and the faults of a summary. Its deaths are added to its faults.
absl::Status CheckSummary(TraceSummary& summary, const BufferLength& length_of);

// For wire.LiveRequest.window, in shared memory of so many bytes. The result is safe to audit.
absl::StatusOr<Manifest> TakeLiveWindow(TraceStep& window, int64_t bytes);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_TRACE_CHECKS_H_
