#ifndef ZOOPARITY_JUDGE_GPU_HELP_H_
#define ZOOPARITY_JUDGE_GPU_HELP_H_

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "judge/executors/gpu/gpu_audit.h"

namespace zooparity {

// What a GPU has seen of the current step. Without a GPU, or after it has failed, that is nothing,
// and the host does all the work.
class GpuHelp {
 public:
  // `gpu` and the recordings must outlive this.
  void Start(gpu_audit::Gpu& gpu, const std::vector<const Recording*>& sides, bool in_full) {
    audit_ = ValueOrGiveUp(gpu_audit::GpuAudit::Create(gpu, sides, in_full));
  }

  bool is_running() const { return audit_ != nullptr; }

  // The GPU looks at a side once in each step. Later calls give the same preview.
  const gpu_audit::Preview& PreviewOf(int side, bool wants_passes) {
    if (audit_ && !previews_.contains(side))
      previews_[side] = ValueOrGiveUp(audit_->Look(side, wants_passes));
    return previews_[side];
  }

  // Whether it takes a side's operations from Pass, since it has no preview of them.
  bool TakesUploads(int side) const { return audit_ && !audit_->HasCopyOf(side); }
  gpu_audit::Passes Pass(const gpu_audit::Uploads& uploads) {
    return ValueOrGiveUp(audit_->Pass(uploads));
  }

  std::map<TensorId, gpu_audit::Measured> Measure(int side) {
    if (!audit_ || previews_[0].scans.empty() || previews_[side].scans.empty()) return {};
    return ValueOrGiveUp(audit_->Measure(side));
  }

  void EndStep() { previews_.clear(); }

  // Why the GPU was given up. Only the first call after a failure reports it.
  absl::Status TakeFailure() { return std::exchange(failure_, absl::OkStatus()); }

 private:
  template <typename Value>
  Value ValueOrGiveUp(absl::StatusOr<Value> result) {
    if (result.ok()) return *std::move(result);
    failure_ = result.status();
    audit_.reset();
    return {};
  }

  std::unique_ptr<gpu_audit::GpuAudit> audit_;
  std::map<int, gpu_audit::Preview> previews_;
  absl::Status failure_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_GPU_HELP_H_
