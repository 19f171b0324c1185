#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_TASK_POOL_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_TASK_POOL_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace zooparity {

struct Task {
  // About the most memory that it takes.
  int64_t bytes;
  std::function<void()> run;
  // What its time is booked to.
  std::string activity;
};

// What the tasks in flight may always take together. A larger task runs alone.
inline constexpr int64_t kJudgeMemoryBudget = int64_t{1} << 30;

// As much for each core, where memory is to spare.
int64_t MemoryBudget();

// Called with the tasks done and their total, by one thread at a time.
using TaskProgress = std::function<void(int64_t, int64_t)>;

// Runs each task on one thread, and as many at a time as the cores and the budget allow. So no
// result depends on the number of cores. Returns the seconds of each activity.
std::map<std::string, double> RunTasks(std::vector<Task> tasks, const TaskProgress& progress,
                                       int64_t budget = MemoryBudget());

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_TASK_POOL_H_
