#ifndef ZOOPARITY_SERVER_RUNS_RUN_QUEUE_H_
#define ZOOPARITY_SERVER_RUNS_RUN_QUEUE_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>

#include "server/comparison/job.h"
#include "server/runs/request_files.h"
#include "server/runs/run_store.h"
#include "server/workers/worker_pool.h"

namespace zooparity {

// Takes runs from submission to their end, one at a time: a run uses every core and may need most
// of the memory. Thread-safe.
class RunQueue {
 public:
  static constexpr size_t kMostWaiting = 1000;

  // Called once for each run that ends, before any client can see that it has. There is a report
  // only if the run finished.
  using OnEnd = std::function<void(const v1::Run&, const v1::Report*)>;

  // Marks what an earlier server left unfinished as cancelled. `store` and `pool` must outlive it.
  static absl::StatusOr<std::unique_ptr<RunQueue>> Create(RunStore& store, WorkerPool& pool,
                                                          FileSources files, OnEnd on_end);
  ~RunQueue() { Stop(); }

  absl::StatusOr<v1::Run> Submit(const v1::Comparison& request);
  absl::StatusOr<v1::Run> Get(const std::string& run_id);
  absl::StatusOr<v1::Report> GetReport(const std::string& run_id);
  absl::StatusOr<std::string> GetReproducer(const std::string& run_id, const std::string& name) {
    return store_.LoadReproducer(run_id, name);
  }
  absl::StatusOr<std::vector<v1::Run>> List(const std::string& after, int count);
  // Returns once the run has ended.
  absl::StatusOr<v1::Run> Cancel(const std::string& run_id);

  // The run, as soon as it differs from `seen`; or as it is, when patience runs out.
  absl::StatusOr<v1::Run> AwaitChange(const v1::Run& seen, std::chrono::milliseconds patience);

  // Cancels every run and takes no more.
  void Stop();

 private:
  struct Entry {
    v1::Run run;
    std::stop_source stop;
    // As it was submitted, with its seed. A default that a file decides is not the same as a size
    // that was asked for.
    v1::Comparison request;
  };
  using Entries = std::list<Entry>;

  RunQueue(RunStore& store, WorkerPool& pool, FileSources files, OnEnd on_end);

  absl::StatusOr<Job> Plan(const v1::Comparison& request);
  void Work(const std::stop_token& stop);
  absl::StatusOr<v1::Report> Execute(Entry& entry);
  // These need `mutex_` held.
  void End(Entries::iterator entry, absl::StatusOr<v1::Report> result);
  Entries::iterator Find(const std::string& run_id);
  absl::StatusOr<v1::Run> Current(const std::string& run_id);

  RunStore& store_;
  WorkerPool& pool_;
  const FileSources files_;
  const OnEnd on_end_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The runs that have not ended, in order. Only the first can be running.
  Entries entries_;
  // Runs that ended when the store would not take them, so that their clients still get an answer.
  std::map<std::string, std::pair<v1::Run, v1::Report>> unsaved_;
  bool stopped_ = false;
  std::jthread thread_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_QUEUE_H_
