#include "server/engine/plan/memory.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "core/base/machine_memory.h"
#include "core/program/program.h"
#include "judge/executors/cpu/task_pool.h"

namespace zooparity {
namespace {

constexpr double kGibibyte = 1 << 30;
// Auditing an operation holds about six fp64 copies of its largest tensor.
constexpr double kAuditBytesPerElement = 6 * sizeof(double);

double Elements(const Tensor& tensor) { return static_cast<double>(ElementCount(ShapeOf(tensor))); }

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
    // A strict side works on copies.
    const auto strict = side.spec.options.find("strict");
    recordings += (strict != side.spec.options.end() && strict->second == "on" ? 2 : 1) *
                  RecordingBytes(side.program);
  }
  const double judge =
      std::max(largest * kAuditBytesPerElement, std::min<double>(recordings, kJudgeMemoryBudget));
  return recordings + inputs + judge;
}

double RecordingBytes(const Program& program) {
  double bytes = 0;
  for (const Tensor& tensor : program.tensors())
    bytes += Elements(tensor) * static_cast<double>(SizeOf(tensor.type())) + 2 * kGuardBytes;
  return bytes;
}

absl::Status CheckFitsIn(const Job& job, double bytes, const char* limit) {
  const double needed = NeededBytes(job);
  if (needed <= bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "the run needs about %.1f GiB of memory to keep every tensor of %d sides%s, and %s %.1f GiB; "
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
