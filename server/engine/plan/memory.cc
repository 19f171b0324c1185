#include "server/engine/plan/memory.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "core/base/machine_memory.h"
#include "core/program/program.h"
#include "core/recording/schedule.h"
#include "judge/executors/cpu/task_pool.h"

namespace zooparity {
namespace {

constexpr double kGibibyte = 1 << 30;
// Auditing an operation holds about six fp64 copies of its largest tensor.
constexpr double kAuditBytesPerElement = 6 * sizeof(double);

double Elements(const Tensor& tensor) { return static_cast<double>(ElementCount(ShapeOf(tensor))); }

double BytesWithGuards(const Tensor& tensor) {
  return Elements(tensor) * static_cast<double>(SizeOf(tensor.type())) + 2 * kGuardBytes;
}

double PeakBytes(const Job::Side& side) {
  // No machine has that much, and more could overflow an integer.
  constexpr double kAbsurdBytes = 1e18;
  if (const double all = RecordingBytes(side.program); all > kAbsurdBytes) return all;
  std::vector<int64_t> sizes;
  sizes.reserve(side.program.tensors_size());
  for (const Tensor& tensor : side.program.tensors())
    sizes.push_back(static_cast<int64_t>(BytesWithGuards(tensor)));
  return static_cast<double>(AssignSlots(side.program, side.schedule, sizes).bytes);
}

}  // namespace

double NeededBytes(const Job& job) {
  double recordings = 0, inputs = 0, largest = 0;
  for (size_t index = 0; index < job.sides.size() + job.witnesses.size(); ++index) {
    const Job::Side& side = job.SideOrWitness(index);
    for (const Tensor& tensor : side.program.tensors()) {
      if (&side == job.FirstTakingInputs() && tensor.origin() != ORIGIN_COMPUTED)
        inputs += Elements(tensor) * sizeof(float);
      largest = std::max(largest, Elements(tensor));
    }
    if (!side.needs_memory) continue;
    recordings += (side.spec.is_strict() ? 2 : 1) * PeakBytes(side);
  }
  const double judge =
      std::max(largest * kAuditBytesPerElement, std::min<double>(recordings, kJudgeMemoryBudget));
  return recordings + inputs + judge;
}

double RecordingBytes(const Program& program) {
  double bytes = 0;
  for (const Tensor& tensor : program.tensors()) bytes += BytesWithGuards(tensor);
  return bytes;
}

absl::Status CheckFitsIn(const Job& job, double bytes, const char* limit) {
  const double needed = NeededBytes(job);
  if (needed <= bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "the run needs about %.1f GiB of memory for the tensors of %d sides%s, and %s %.1f GiB; "
      "use a smaller --batch or --image-size",
      needed / kGibibyte, job.sides.size(),
      job.witnesses.empty() ? "" : " and of those that --explain adds", limit, bytes / kGibibyte));
}

absl::Status CheckCouldFit(const Job& job) {
  return CheckFitsIn(job, ReadMemory().total, "there are");
}

absl::Status CheckFitsNow(const Job& job) {
  const double needed = NeededBytes(job), free = ReadMemory().free;
  if (needed <= free) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("the run needs about %.1f GiB of memory, and only %.1f GiB are free now",
                      needed / kGibibyte, free / kGibibyte));
}

}  // namespace zooparity
