#include "server/engine/plan/windows.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/machine_memory.h"
#include "core/base/refusal.h"
#include "core/recording/schedule.h"
#include "server/engine/plan/memory.h"
#include "server/engine/request/request.h"

namespace zooparity {
namespace {

// The judge gives each operation one core, and two sides then have four for each of 16 cores.
constexpr int kUsualWindow = 32;
// Of a side's tensors. Below that, windows would save little and add waits.
constexpr double kFewestBytesForWindows = 256 << 20;
// No GPU's memory is known while a job is planned. This is that of a large one.
constexpr double kLargestGpuBytes = 144.0 * (1 << 30);
// The same, for a GPU that only the judge uses, and that no side can therefore describe.
constexpr double kUsualGpuBytes = 48.0 * (1 << 30);

// A GPU is quickest with a whole step, which it plans only once. It then holds its own side and the
// judge's copy of every side, and the judge takes at most half of the memory that is free.
bool FitsWhole(const Job& job, double gpu_bytes) {
  return 3 * RecordingBytes(job.sides[0].program) * std::ssize(job.sides) < gpu_bytes;
}

bool IsLarge(const Job& job) {
  return RecordingBytes(job.sides[0].program) >= kFewestBytesForWindows;
}

bool SuitsAGpuWhole(const Job& job) {
  const bool has_side_on_gpu =
      std::ranges::any_of(job.sides, [](const Job::Side& side) { return side.spec.uses_gpu; });
  return (has_side_on_gpu || job.request.judge() == kJudgeOnGpu) &&
         FitsWhole(job, has_side_on_gpu ? kLargestGpuBytes : kUsualGpuBytes) &&
         NeededBytes(job) <= ReadMemory().total / 2;
}

std::vector<Schedule> SchedulesOf(const Job& job, int window) {
  std::vector<const Program*> programs(job.sides.size());
  std::ranges::transform(job.sides, programs.begin(),
                         [](const Job::Side& side) { return &side.program; });
  return ScheduleSides(programs, (window + 1) / 2);
}

// What keeps the step whole, if anything.
std::optional<const char*> NeedsWholeStep(const Job& job) {
  const v1::Comparison& request = job.request;
  if (!request.record().empty()) return "--record";
  if (!request.dump().empty()) return "--dump";
  if (request.explain()) return "--explain";
  if (IsOneOperation(request)) return "a single operation";
  for (const Job::Side& side : job.sides) {
    if (side.trace) return "a trace";
    if (side.spec.is_strict()) return "a side with strict=on";
  }
  return std::nullopt;
}

}  // namespace

absl::Status PlanWindows(Job& job) {
  const v1::Comparison& request = job.request;
  if (const std::optional<const char*> reason = NeedsWholeStep(job)) {
    if (request.window() == 0) return absl::OkStatus();
    return Refusal(*reason, " needs each step whole, so leave out --window");
  }
  const int usual = IsLarge(job) && !SuitsAGpuWhole(job) ? kUsualWindow : 0,
            window = request.has_window() ? request.window() : usual;
  if (window == 0) return absl::OkStatus();
  std::vector<Schedule> schedules = SchedulesOf(job, window);
  for (size_t side = 0; side < schedules.size(); ++side)
    job.sides[side].schedule = std::move(schedules[side]);
  return absl::OkStatus();
}

std::vector<Schedule> SchedulesForGpu(const Job& job, double gpu_bytes) {
  const bool has_choice = !job.request.has_window() && !NeedsWholeStep(job);
  if (!has_choice || !IsLarge(job) || FitsWhole(job, gpu_bytes)) return {};
  return SchedulesOf(job, kUsualWindow);
}

}  // namespace zooparity
