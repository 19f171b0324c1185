#ifndef ZOOPARITY_SERVER_RUNS_RUN_HOST_H_
#define ZOOPARITY_SERVER_RUNS_RUN_HOST_H_

#include <chrono>
#include <cstdint>
#include <optional>
#include <stop_token>

#include "server/engine/compare.h"
#include "server/runs/request_files.h"

namespace zooparity {

// This machine, as the place where runs happen: its files, its workers and its memory. Thread-safe.
class RunHost {
 public:
  struct Options {
    // The most that one run may need, if that is less than the machine has.
    std::optional<int64_t> memory_bytes;
    // It only plans them, so its own memory sets no limit.
    bool runs_elsewhere = false;
    // How long a run waits for other programs to free the memory that it needs.
    std::chrono::duration<double> memory_wait{0};
  };

  // `pool` must outlive it.
  RunHost(WorkerPool& pool, FileSources files, const Options& options)
      : pool_(pool), files_(std::move(files)), options_(options) {}

  // Refuses a request that is bad, or that could never fit.
  absl::StatusOr<Job> Plan(const v1::Comparison& request) const;

  // As Compare does.
  absl::StatusOr<v1::Report> Execute(const Job& job, const std::stop_token& stop,
                                     const Sinks& sinks) const;

 private:
  void AwaitMemory(const Job& job, const std::stop_token& stop, const Sinks& sinks) const;

  WorkerPool& pool_;
  const FileSources files_;
  const Options options_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_HOST_H_
