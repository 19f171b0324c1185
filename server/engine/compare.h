#ifndef ZOOPARITY_SERVER_ENGINE_COMPARE_H_
#define ZOOPARITY_SERVER_ENGINE_COMPARE_H_

#include <functional>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/plan/job.h"
#include "server/engine/reproducers.h"
#include "server/engine/workers/worker_pool.h"

namespace zooparity {

inline constexpr int kReportFormatVersion = 1;
// Raise it with any change to audit::DigestOf.
inline constexpr int kFingerprintMethod = 1;

// Where a comparison sends what it makes on the way. Each may be null.
struct Sinks {
  std::function<void(const v1::Progress&)> progress;
  ReproducerSink reproducer;
  // Asked once the run has been stopped. Empty if nobody wants what it has found so far.
  std::function<std::string()> why_stopped;
  // Called at most once, as soon as the run is sure to fail its gate, with a short report of the
  // finding. It lets the fault outlast this process.
  std::function<void(v1::Report)> fault;
};

// Runs a job to its report. A side that is missing, crashes or hangs still gives a report. The only
// errors are Cancelled, and InvalidArgument for data that turn out to be damaged. A run that has a
// finding by then gives its report instead, with the cause as its `gap`.
absl::StatusOr<v1::Report> Compare(const Job& job, WorkerPool& pool, const std::stop_token& stop,
                                   const Sinks& sinks);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_COMPARE_H_
