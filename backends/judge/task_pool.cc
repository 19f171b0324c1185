#include "backends/judge/task_pool.h"

#include <omp.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "backends/recording/machine_memory.h"

namespace zooparity {

int64_t MemoryBudget() {
  const double to_spare = std::min(ReadMemory().free / 3,
                                   static_cast<double>(omp_get_max_threads() * kJudgeMemoryBudget));
  return std::max(kJudgeMemoryBudget, static_cast<int64_t>(to_spare));
}

void RunTasks(std::vector<Task> tasks, const TaskProgress& progress, int64_t budget) {
  const int64_t total = std::ssize(tasks);
  std::ranges::sort(tasks, std::greater(), &Task::bytes);
  std::mutex mutex;
  std::condition_variable freed;
  int64_t in_flight = 0, done = 0;

  // The largest task that fits, so that small ones fill the cores beside the large.
  const auto next = [&] {
    if (in_flight == 0) return tasks.begin();
    return std::ranges::lower_bound(tasks, budget - in_flight, std::greater(), &Task::bytes);
  };

#pragma omp parallel
  {
    std::unique_lock lock(mutex);
    while (true) {
      freed.wait(lock, [&] { return tasks.empty() || next() != tasks.end(); });
      if (tasks.empty()) break;
      const auto chosen = next();
      const Task task = std::move(*chosen);
      tasks.erase(chosen);
      in_flight += task.bytes;
      lock.unlock();
      task.run();
      lock.lock();
      in_flight -= task.bytes;
      progress(++done, total);
      freed.notify_all();
    }
  }
}

}  // namespace zooparity
