#include "models/inputs/parallel_for.h"

#include <atomic>
#include <mutex>
#include <new>
#include <utility>

namespace zooparity {
namespace {

// An exception that leaves an OpenMP region ends the process.
absl::Status RunTask(absl::FunctionRef<absl::Status(int64_t)> task, int64_t index) {
  try {
    return task(index);
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory while reading images");
  }
}

}  // namespace

absl::Status ParallelFor(int64_t count, absl::FunctionRef<absl::Status(int64_t)> task) {
  std::mutex mutex;
  std::atomic<int64_t> failed_index = count;
  absl::Status failure;
#pragma omp parallel for schedule(dynamic)
  for (int64_t index = 0; index < count; ++index) {
    if (index > failed_index) continue;
    absl::Status status = RunTask(task, index);
    if (status.ok()) continue;
    const std::lock_guard lock(mutex);
    if (index < failed_index) {
      failed_index = index;
      failure = std::move(status);
    }
  }
  return failure;
}

}  // namespace zooparity
