#ifndef ZOOPARITY_JUDGE_TRACE_SCAN_H_
#define ZOOPARITY_JUDGE_TRACE_SCAN_H_

#include <optional>
#include <vector>

#include "core/recording/fingerprint.h"
#include "core/recording/recording.h"
#include "judge/executors/cpu/task_pool.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

struct TraceScan {
  // By tensor.
  std::vector<Scan> scans;
  // The first that does not hold.
  std::optional<wire::Checksum> broken;
  double core_seconds = 0;
};

// Reads a step of a trace on all cores. The wait is for memory, so tensors that are the same bytes
// share one pass, and so does the checksum of a buffer that they fill.
TraceScan ScanTrace(const Recording& recording, const std::vector<wire::Checksum>& checksums,
                    const TaskProgress& progress);

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_TRACE_SCAN_H_
