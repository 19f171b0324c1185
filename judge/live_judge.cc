#include "judge/live_judge.h"

#include <malloc.h>

#include <algorithm>
#include <istream>
#include <memory>
#include <optional>
#include <ostream>
#include <string>
#include <utility>

#include "core/base/file.h"
#include "core/base/json.h"
#include "core/base/rest_threads.h"
#include "core/base/status_macros.h"
#include "core/recording/trace_checks.h"
#include "judge/executors/cpu/shared_sums.h"
#include "judge/executors/cpu/task_pool.h"
#include "judge/executors/gpu/window_audit.h"
#include "judge/passes.h"
#include "zooparity/wire.pb.h"

namespace zooparity {
namespace {

gpu_audit::Passes PassOnHost(const Recording& recording) {
  const Program& program = recording.program();
  std::vector<std::vector<audit::Assessment>> assessments(program.operations_size());
  audit::SharedSums shared_sums;
  std::vector<Task> tasks;
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    const auto run = [&, index] {
      const auto is_finite = [&](TensorId id) {
        return AreFinite(recording.tensor(id).type(), recording.Buffer(id));
      };
      assessments[index] = audit::AuditOperation(
          recording, index,
          {.inputs_are_finite = std::ranges::all_of(program.operations(index).inputs(), is_finite),
           .shared_sums = &shared_sums});
    };
    tasks.push_back({audit::AuditBytes(program, operation), run, ""});
  }
  RunTasks(std::move(tasks), [](int64_t /*done*/, int64_t /*total*/) {});
  RestThreads();
  gpu_audit::Passes passes;
  for (int index = 0; index < program.operations_size(); ++index) {
    if (ArePlainPasses(assessments[index])) passes[index] = std::move(assessments[index]);
  }
  return passes;
}

class LiveJudge {
 public:
  absl::Status Handle(wire::LiveRequest& request, wire::LiveReply& reply) {
    if (request.has_window()) return Judge(*request.mutable_window(), reply);
    on_host_.reset();
    on_gpu_.reset();
    if (request.has_share()) return Share(request.share());
    workspace_.reset();
    malloc_trim(0);
    return absl::OkStatus();
  }

 private:
  absl::Status Share(const wire::LiveRequest::Share& share) {
    bytes_ = share.bytes();
    if (share.handle().empty()) {
      Manifest empty;
      empty.mutable_program()->set_format_version(kProgramFormatVersion);
      empty.mutable_plan()->set_bytes(bytes_);
      ASSIGN_OR_RETURN(const File file, File::Open(share.path()));
      ASSIGN_OR_RETURN(on_host_,
                       Recording::Map(empty, file.descriptor(), Mapping::Access::kReadOnDemand));
      return absl::OkStatus();
    }
    if (gpu_ == nullptr) {
      ASSIGN_OR_RETURN(gpu_, gpu_audit::OpenGpu(share.gpu()));
    }
    ASSIGN_OR_RETURN(on_gpu_, gpu_->Map(share.handle()));
    if (workspace_) return absl::OkStatus();
    ASSIGN_OR_RETURN(const size_t free, gpu_->FreeBytes());
    // The rest is for the step, which goes on meanwhile.
    workspace_.emplace(*gpu_, free / 2);
    return absl::OkStatus();
  }

  absl::Status Judge(TraceStep& window, wire::LiveReply& reply) {
    if (!on_host_ && !on_gpu_) return absl::FailedPreconditionError("no memory is shared");
    ASSIGN_OR_RETURN(Manifest manifest, TakeLiveWindow(window, bytes_));
    gpu_audit::Passes passes;
    if (on_host_) {
      passes = PassOnHost(on_host_->At(std::move(manifest)));
    } else {
      ASSIGN_OR_RETURN(passes, gpu_audit::PassInPlace(workspace_.value(), manifest, on_gpu_.get()));
    }
    for (const auto& [index, assessments] : passes)
      *reply.add_passes() = PassOf(index, assessments);
    return absl::OkStatus();
  }

  // It is kept from step to step, since a GPU takes a while to start.
  std::unique_ptr<gpu_audit::Gpu> gpu_;
  std::optional<gpu_audit::Workspace> workspace_;
  // The recorder's memory, in one of two places.
  std::optional<Recording> on_host_;
  gpu_audit::Gpu::Memory on_gpu_;
  int64_t bytes_ = 0;
};

}  // namespace

void JudgeLiveWindows(std::istream& requests, std::ostream& replies) {
  LiveJudge judge;
  for (std::string line; std::getline(requests, line);) {
    wire::LiveRequest request;
    wire::LiveReply reply;
    absl::Status status = FromJson(line, request, UnknownFields::kRefuse);
    if (status.ok()) status = judge.Handle(request, reply);
    reply.set_failure(std::string(status.message()));
    replies << ToJson(reply, /*indented=*/false).value() << '\n' << std::flush;
  }
}

}  // namespace zooparity
