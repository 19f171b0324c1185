#ifndef ZOOPARITY_SERVER_API_SUITE_QUEUE_H_
#define ZOOPARITY_SERVER_API_SUITE_QUEUE_H_

#include <condition_variable>
#include <functional>
#include <future>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "server/api/queue_runner.h"

namespace zooparity {

// Takes suites from submission to their end. Each has a thread, which submits its cases to the run
// queue. A case is submitted under a request id and stored as it ends, so each suite ends once and
// has each case once, even across restarts. A tracked case waits for its run in earlier suites, or
// an older commit's pass could replace a newer one's fault. Thread-safe.
class SuiteQueue {
 public:
  SuiteQueue(const QueueRunner::Target& target, bool skips_missing_sides)
      : target_(target), skips_missing_sides_(skips_missing_sides) {}
  // Stops the run queue, which makes each thread return.
  ~SuiteQueue();

  // Takes up what an earlier server left unfinished.
  absl::Status Start();

  // The suite that a request with this key was given, unless that ended and left a case without a
  // run. Otherwise NotFound.
  absl::StatusOr<v1::SuiteRun> FindEarlier(const std::string& key);
  // `plan` has a whole `suite`, and any baseline as `baseline_report`. `key` may be empty.
  absl::StatusOr<v1::SuiteRun> Add(v1::RunSuiteRequest plan, const std::string& key);

  absl::StatusOr<v1::SuiteRun> Get(const std::string& suite_id);
  // With the result as it stands.
  absl::StatusOr<v1::SuiteEvent> Snapshot(const std::string& suite_id);
  // Up to `count` that match, newest first.
  absl::StatusOr<std::vector<v1::SuiteRun>> List(const v1::ListSuitesRequest& request, int count);
  // Returns once the suite has ended.
  absl::StatusOr<v1::SuiteRun> Cancel(const std::string& suite_id);

  // Sends its events from the first, and returns it as it ended. Unavailable if the server stops
  // first.
  absl::StatusOr<v1::SuiteRun> Watch(const std::string& suite_id,
                                     const std::function<void(const v1::SuiteEvent&)>& send,
                                     const StopCheck& is_closed);

 private:
  // All but the plan is guarded by `mutex_`.
  struct Entry {
    v1::RunSuiteRequest plan;
    v1::SuiteRun suite;
    std::vector<v1::EndedCase> cases;
    // Its thread has returned before the end, since the server is stopping.
    bool is_left = false;
    // The index of each tracked case, by its name and seed.
    std::map<std::pair<std::string, uint64_t>, int> tracked;
  };
  using Entries = std::vector<std::shared_ptr<Entry>>;
  using Lock = std::unique_lock<std::mutex>;

  // From memory, or else from the store.
  absl::StatusOr<std::shared_ptr<Entry>> Find(const std::string& suite_id);
  v1::SuiteEvent SnapshotOf(const Entry& entry);
  void Launch(std::shared_ptr<Entry> entry);
  // `earlier` are the suites of its name that were under way when it came.
  void Run(Entry& entry, const Entries& earlier);
  bool HasTurn(const Entry& entry, const Entries& earlier, int index, bool wait);
  void End(Entry& entry, bool has_stored_cases);

  const QueueRunner::Target target_;
  const bool skips_missing_sides_;
  SuiteTables& tables_ = target_.store.tables().suites();

  // Held while a suite's row is written, so that a key gives one suite and a cancellation does not
  // overwrite an end. Taken first.
  std::mutex writing_;
  std::mutex mutex_;
  std::condition_variable changed_;
  // The suites that have not ended, and those whose end found no room on the disk.
  std::map<std::string, std::shared_ptr<Entry>> entries_;
  std::list<std::future<void>> threads_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_API_SUITE_QUEUE_H_
