#include "judge/executors/gpu/gpu_audit.h"

#include <algorithm>

#include "core/base/status_macros.h"

namespace zooparity::gpu_audit {
namespace {

// No table holds fp64.
bool IsOfWorkerInFp32(const Recording& recording) {
  const auto& tensors = recording.program().tensors();
  return recording.plan().has_trail() &&
         std::ranges::count(tensors, DATA_TYPE_F64, &Tensor::type) == 0;
}

bool IsWhole(const Recording& recording) {
  return std::ranges::none_of(recording.plan().buffers(), &Plan::Buffer::has_released_at);
}

std::vector<Attempt> FirstAttempts(const Program& program) {
  std::vector<Attempt> attempts(program.operations_size());
  for (int index = 0; index < program.operations_size(); ++index) attempts[index] = {index};
  return attempts;
}

}  // namespace

GpuAudit::Side::Side(Workspace& workspace, const Recording& recording, bool in_full)
    : copy(workspace, recording),
      subject{recording.manifest(), copy.tables(), in_full, &recording},
      checks(workspace, subject, FirstAttempts(recording.program())) {}

absl::StatusOr<std::unique_ptr<GpuAudit>> GpuAudit::Create(
    Gpu& gpu, const std::vector<const Recording*>& sides, bool in_full) {
  ASSIGN_OR_RETURN(const size_t free, gpu.FreeBytes());
  // The rest is for the sides' libraries, and for other runs.
  const size_t most_bytes = free / 2;
  std::unique_ptr<GpuAudit> audit(new GpuAudit(gpu, most_bytes, in_full));
  const absl::Status planned = audit->PlanCopies(sides);
  constexpr size_t kFewestBytesForWindows = size_t{64} << 20;
  if (absl::IsResourceExhausted(planned) && most_bytes >= kFewestBytesForWindows) {
    audit->sides_.clear();
    audit->workspace_.Clear();
  } else {
    RETURN_IF_ERROR(planned);
  }
  for (const Recording* side : sides) {
    if (IsOfWorkerInFp32(*side)) audit->pinned_.push_back(gpu.Pin(side->bytes()));
  }
  return audit;
}

absl::Status GpuAudit::PlanCopies(const std::vector<const Recording*>& sides) {
  for (int index = 0; index < std::ssize(sides); ++index) {
    if (!IsOfWorkerInFp32(*sides[index]) || !IsWhole(*sides[index])) continue;
    Side& side = sides_.try_emplace(index, workspace_, *sides[index], in_full_).first->second;
    if (index > 0 && sides_.contains(0))
      side.distances.emplace(workspace_, sides_.at(0).copy, side.copy);
    RETURN_IF_ERROR(workspace_.status());
  }
  return absl::OkStatus();
}

absl::StatusOr<Preview> GpuAudit::Look(int side, bool wants_passes) {
  if (!sides_.contains(side)) return Preview();
  const Side& own = sides_.at(side);
  Preview preview;
  ASSIGN_OR_RETURN(preview.scans, own.copy.Refresh());
  for (const auto& [id, scan] : preview.scans) {
    if (scan.fingerprint != own.copy.recording().fingerprints()[id]) return Preview();
  }
  if (!wants_passes) return preview;
  ASSIGN_OR_RETURN(OperationChecks::Outcome first, own.checks.Run());
  for_windows_.Clear();
  absl::StatusOr<Passes> later = PassByAnyMethod(for_windows_, own.subject, first.undecided);
  // The host takes those for which there is no room.
  if (absl::IsResourceExhausted(later.status())) later = Passes();
  RETURN_IF_ERROR(later.status());
  preview.passes = std::move(first.passes);
  preview.passes.merge(*later);
  return preview;
}

absl::StatusOr<std::map<TensorId, Measured>> GpuAudit::Measure(int side) const {
  return sides_.at(side).distances.value().Run();
}

}  // namespace zooparity::gpu_audit
