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
// A GPU is quickest with a whole step, which it plans only once.
constexpr double kFewestBytesWithGpu = 8.0 * (1 << 30);

bool IsLarge(const Job& job) {
  const double bytes = RecordingBytes(job.sides[0].program);
  const bool has_gpu =
      job.request.judge() == kJudgeOnGpu ||
      std::ranges::any_of(job.sides, [](const Job::Side& side) { return side.spec.uses_gpu; });
  return bytes >= kFewestBytesForWindows &&
         (!has_gpu || bytes >= kFewestBytesWithGpu || NeededBytes(job) > ReadMemory().total / 2);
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
  const int window = request.has_window() ? request.window() : IsLarge(job) ? kUsualWindow : 0;
  if (window == 0) return absl::OkStatus();

  std::vector<const Program*> programs(job.sides.size());
  std::ranges::transform(job.sides, programs.begin(),
                         [](const Job::Side& side) { return &side.program; });
  std::vector<Schedule> schedules = ScheduleSides(programs, (window + 1) / 2);
  for (size_t side = 0; side < programs.size(); ++side)
    job.sides[side].schedule = std::move(schedules[side]);
  return absl::OkStatus();
}

}  // namespace zooparity
