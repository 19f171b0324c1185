#include "judge/executors/cpu/task_pool.h"

#include <omp.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "core/base/machine_memory.h"

namespace zooparity {

int64_t MemoryBudget() {
  const double to_spare = std::min(ReadMemory().free / 3,
                                   static_cast<double>(omp_get_max_threads() * kJudgeMemoryBudget));
  return std::max(kJudgeMemoryBudget, static_cast<int64_t>(to_spare));
}

std::map<std::string, double> RunTasks(std::vector<Task> tasks, const TaskProgress& progress,
                                       int64_t budget) {
  const int64_t total = std::ssize(tasks);
  // The last goes first, and is the cheapest to take out.
  std::ranges::reverse(tasks);
  std::ranges::stable_sort(tasks, {}, &Task::bytes);
  std::mutex mutex;
  std::condition_variable freed;
  int64_t in_flight = 0, done = 0;
  std::map<std::string, double> seconds;

  // The largest task that fits, so that small ones fill the cores beside the large.
  const auto next = [&] {
    const auto beyond = in_flight == 0
                            ? tasks.end()
                            : std::ranges::upper_bound(tasks, budget - in_flight, {}, &Task::bytes);
    return beyond == tasks.begin() ? tasks.end() : beyond - 1;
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
      const double began = omp_get_wtime();
      task.run();
      const double took = omp_get_wtime() - began;
      lock.lock();
      seconds[task.activity] += took;
      in_flight -= task.bytes;
      progress(++done, total);
      freed.notify_all();
    }
  }
  return seconds;
}

}  // namespace zooparity
