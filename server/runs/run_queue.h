#ifndef ZOOPARITY_SERVER_RUNS_RUN_QUEUE_H_
#define ZOOPARITY_SERVER_RUNS_RUN_QUEUE_H_

#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>

#include "server/runs/dispatcher.h"
#include "server/runs/run_host.h"
#include "server/runs/run_store.h"

namespace zooparity {

// For a run or a suite.
std::string NewId();

bool IsQueueFull(const absl::Status& error);

// The one refusal that a client should wait out.
inline constexpr const char* kServerStopping = "the server is stopping";

// Takes runs from submission to their end. Here they go one at a time, since a run uses every core
// and may need most of the memory; a dispatcher gets them all at once. Each run that it accepts
// ends exactly once, even across restarts. Thread-safe.
class RunQueue {
 public:
  using Seconds = std::chrono::duration<double>;

  // A run that was under way this often when the server went down may be what brings it down.
  static constexpr int kMostAttempts = 5;

  struct Limits {
    size_t waiting = 1000;
    std::optional<Seconds> longest_run;
  };

  struct Load {
    size_t waiting = 0;
    size_t limit = 0;
    Seconds oldest_wait{0};
    // The longest since a running run began, and since one made progress.
    Seconds running{0};
    Seconds stalled{0};
  };

  // Called for each run that ends, before a client that waits for it hears of that. The report is
  // null unless it finished.
  using OnEnd = std::function<void(const v1::Run&, const v1::Report*)>;

  // Takes up what an earlier server left unfinished. The first three must outlive it, and
  // `dispatcher` may be null.
  static absl::StatusOr<std::unique_ptr<RunQueue>> Create(RunStore& store, const RunHost& host,
                                                          Dispatcher* dispatcher,
                                                          const Limits& limits, OnEnd on_end);
  ~RunQueue() { Stop(); }

  // Runs begin only after this, so that none is charged an attempt by a server that cannot start.
  void Start();

  // A tracked run that cannot be accepted is still recorded, so that its case stops showing a pass.
  absl::StatusOr<v1::Run> Submit(const v1::SubmitRunRequest& submission, bool tracked);
  absl::StatusOr<v1::Run> Get(const std::string& run_id);
  absl::StatusOr<v1::Report> GetReport(const std::string& run_id);
  absl::StatusOr<std::string> GetReproducer(const std::string& run_id, const std::string& name) {
    return store_.tables().LoadReproducer(run_id, name);
  }
  absl::StatusOr<std::vector<v1::Run>> List(const v1::ListRunsRequest& request, int count);
  // Returns once the run has ended.
  absl::StatusOr<v1::Run> Cancel(const std::string& run_id);

  // The run, as soon as it differs from `seen`; or as it is, when patience runs out. Unavailable if
  // it is left to the next server.
  absl::StatusOr<v1::Run> AwaitChange(const v1::Run& seen, std::chrono::milliseconds patience);

  // Whether a run would be accepted now.
  absl::Status CheckRoom();
  Load load();
  bool is_open();

  // Takes no more runs, and gives up to `patience` to those that would otherwise be interrupted or
  // lost. Returns whether there were any.
  bool Drain(Seconds patience);
  // What has not ended is left to the next server if there is a state folder, and else cancelled.
  void Stop();

 private:
  using Clock = std::chrono::system_clock;

  struct Entry {
    v1::Run run;
    // As it was submitted, with its seed. A default that a file decides is not the same as a size
    // that was asked for.
    v1::Comparison request;
    // Kept only for a run that starts at once: one that waits holds no files and no memory.
    std::optional<Job> job;
    // One thread has taken it, to run it or to end it.
    bool taken = false;
    std::stop_source stop;
    // Why it is being cancelled, unless that is because the server stops.
    std::string cancellation;
    Clock::time_point began, progressed;
  };
  using Entries = std::list<Entry>;
  using Lock = std::unique_lock<std::mutex>;

  RunQueue(RunStore& store, const RunHost& host, Dispatcher* dispatcher, const Limits& limits,
           OnEnd on_end)
      : store_(store),
        host_(host),
        dispatcher_(dispatcher),
        limits_(limits),
        on_end_(std::move(on_end)) {}

  // NotFound if the submission is no repeat.
  absl::StatusOr<v1::Run> FindEarlier(const v1::SubmitRunRequest& submission);
  absl::StatusOr<Job> PlanInTurn(const v1::Comparison& request);
  absl::StatusOr<Job> Admit(const v1::SubmitRunRequest& submission);
  void RecordRefusal(const v1::Comparison& request, const absl::Status& refusal);
  void Record(v1::Run run, absl::StatusOr<v1::Report> result);

  void Work(const std::stop_token& stop);
  absl::StatusOr<v1::Report> Execute(Entry& entry);
  absl::StatusOr<v1::Report> Dispatch(Entry& entry);
  void EnforceDeadlines(const std::stop_token& stop);

  // These need `mutex_` held. Those that take the lock let go of it while they write.
  Entry& Enqueue(const v1::Run& run, v1::Comparison request);
  Entries::iterator Find(const std::string& run_id);
  void Run(Entries::iterator entry, Lock& lock);
  void Cancel(Entries::iterator entry, const std::string& reason, Lock& lock);
  void End(Entries::iterator entry, absl::StatusOr<v1::Report> result, Lock& lock);
  std::pair<Clock::time_point, std::string> DeadlineOf(const Entry& entry) const;

  RunStore& store_;
  const RunHost& host_;
  Dispatcher* const dispatcher_;
  const Limits limits_;
  const OnEnd on_end_;

  // Held while a run is stored and queued, so that a request id gives one run. Taken first.
  std::mutex admitting_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  // The runs that have not ended, in order.
  Entries entries_;
  int planning_ = 0;
  bool open_ = true;
  bool stopped_ = false;
  // One for each run that the dispatcher has. Only the worker uses it.
  std::list<std::future<void>> dispatched_;
  std::jthread worker_, timekeeper_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_QUEUE_H_
