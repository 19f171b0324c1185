#ifndef ZOOPARITY_SERVER_ENGINE_WORKERS_WORKER_POOL_H_
#define ZOOPARITY_SERVER_ENGINE_WORKERS_WORKER_POOL_H_

#include <list>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "server/engine/workers/catalog.h"
#include "server/engine/workers/child_process.h"

namespace zooparity {

// A started process that holds no run.
struct WarmProcess {
  // Processes with the same key can stand in for each other.
  std::string key;
  std::unique_ptr<ChildProcess> process;
  wire::Environment environment;
};

// Keeps processes warm between runs: a new CUDA process takes seconds. Thread-safe.
class WorkerPool {
 public:
  // `variables`, each NAME=VALUE, are for all its processes.
  explicit WorkerPool(std::filesystem::path folder,
                      std::vector<std::filesystem::path> library_roots = {},
                      std::vector<std::string> variables = {})
      : catalog_(std::move(folder), std::move(library_roots)), variables_(std::move(variables)) {}

  Catalog& catalog() { return catalog_; }

  // Unavailable, with the reason, if the side cannot run here; or Cancelled.
  absl::StatusOr<WarmProcess> TakeWorker(const SideSpec& side, const std::stop_token& stop);
  absl::StatusOr<WarmProcess> TakeJudge();

  // Only for a process whose calls all succeeded. To be rid of any other, let it go out of scope.
  void PutBack(WarmProcess warm);
  // To free their memory.
  void EndIdle();

 private:
  std::optional<WarmProcess> TakeIdle(const std::string& key);

  Catalog catalog_;
  const std::vector<std::string> variables_;
  std::mutex mutex_;
  // The most recently used first.
  std::list<WarmProcess> idle_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_WORKERS_WORKER_POOL_H_
