#include "server/runs/run_host.h"

#include <thread>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "server/engine/plan/memory.h"

namespace zooparity {

absl::StatusOr<Job> RunHost::Plan(const v1::Comparison& request) const {
  ASSIGN_OR_RETURN(const RequestFiles files, RequestFiles::Of(request, files_));
  ASSIGN_OR_RETURN(Job job, PlanJob(request, pool_.catalog(), files));
  if (!options_.runs_elsewhere) RETURN_IF_ERROR(CheckCouldFit(job));
  if (options_.memory_bytes)
    RETURN_IF_ERROR(CheckFitsIn(job, static_cast<double>(*options_.memory_bytes),
                                "the server's --memory-limit is"));
  return job;
}

absl::StatusOr<v1::Report> RunHost::Execute(const Job& job, const std::stop_token& stop,
                                            const Sinks& sinks) const {
  AwaitMemory(job, stop, sinks);
  return Compare(job, pool_, stop, sinks);
}

// If it does not come, the comparison says so in its report.
void RunHost::AwaitMemory(const Job& job, const std::stop_token& stop, const Sinks& sinks) const {
  if (CheckFitsNow(job).ok()) return;
  pool_.EndIdle();
  const auto until = std::chrono::steady_clock::now() + options_.memory_wait;
  for (absl::Status fits; !(fits = CheckFitsNow(job)).ok();) {
    if (stop.stop_requested() || std::chrono::steady_clock::now() >= until) return;
    v1::Progress progress;
    progress.set_activity(absl::StrCat("waiting: ", fits.message()));
    sinks.progress(progress);
    std::this_thread::sleep_for(std::chrono::milliseconds(200));
  }
}

}  // namespace zooparity
