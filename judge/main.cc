#include <malloc.h>
#include <omp.h>

#include <chrono>
#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <string_view>

#include "core/base/rest_threads.h"
#include "core/base/serve_requests.h"
#include "core/base/status_macros.h"
#include "judge/findings/contrast.h"
#include "judge/findings/cut_out.h"
#include "judge/judge.h"
#include "judge/live_judge.h"

namespace zooparity {
namespace {

constexpr Mapping::Access kReadOnly = Mapping::Access::kReadOnly;

// Each task allocates and frees a few large arrays. By default each of them would be mapped anew,
// and the page faults would cost more than the arithmetic.
void KeepFreedMemory() {
  mallopt(M_ARENA_MAX, 1);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

TaskProgress ProgressTo(Channel& server) {
  using Clock = std::chrono::steady_clock;
  return [&server, due = Clock::now()](int64_t done, int64_t total) mutable {
    if (Clock::now() < due) return;
    due = Clock::now() + std::chrono::milliseconds(100);
    wire::Reply reply;
    reply.mutable_progress()->set_done(done);
    reply.mutable_progress()->set_total(total);
    server.Send(reply).IgnoreError();
  };
}

class JudgeProcess {
 public:
  absl::StatusOr<wire::Reply> Handle(const wire::JudgeRequest& request,
                                     const std::vector<Descriptor>& fds, Channel& server) {
    wire::Reply reply;
    if (request.has_use_gpu()) {
      reply.set_gpu_failure(std::string(UseGpu(request.use_gpu()).message()));
      return reply;
    }
    if (request.has_close()) {
      judge_.reset();
      uses_gpu_ = false;
      malloc_trim(0);
      return reply;
    }
    if (request.has_open()) RETURN_IF_ERROR(Open(request.open(), fds));
    if (!judge_) return absl::FailedPreconditionError("no recording is open");
    if (request.has_preview()) {
      judge_->Preview(request.preview());
    } else if (request.has_judge()) {
      *reply.mutable_judgement() = judge_->JudgeWindows(request.judge(), ProgressTo(server));
    } else if (request.has_contrast()) {
      const wire::JudgeRequest::Contrast& pair = request.contrast();
      *reply.mutable_contrast() = ContrastOf(judge_->recording(pair.recording()),
                                             judge_->recording(pair.against()), pair.list_flips());
    } else if (request.has_excerpt()) {
      const wire::JudgeRequest::Excerpt& wanted = request.excerpt();
      ASSIGN_OR_RETURN(*reply.mutable_excerpt(),
                       CutOut(judge_->recording(wanted.side()), wanted.operation(),
                              judge_->recording(wanted.source()), wanted.most_bytes()));
    }
    reply.set_gpu_failure(std::string(judge_->TakeGpuFailure().message()));
    RestThreads();
    return reply;
  }

 private:
  absl::Status UseGpu(const wire::JudgeRequest::UseGpu& wanted) {
    // What one core reaches in the judge's matrix products.
    constexpr double kFp64RateOfCore = 20e9;
    if (gpu_ == nullptr || wanted.gpu() != device_) {
      gpu_.reset();
      ASSIGN_OR_RETURN(gpu_, gpu_audit::OpenGpu(wanted.gpu()));
    }
    device_ = wanted.gpu();
    ASSIGN_OR_RETURN(const double rate, gpu_->Fp64Rate());
    uses_gpu_ = !wanted.is_optional() || rate > kFp64RateOfCore * omp_get_max_threads();
    return absl::OkStatus();
  }

  absl::Status Open(const wire::JudgeRequest::Open& open, const std::vector<Descriptor>& fds) {
    ASSIGN_OR_RETURN(Recording inputs, Recording::Map(open.inputs(), fds.at(0).get(), kReadOnly));
    std::vector<Recording> sides;
    for (int side = 0; side < open.recordings_size(); ++side) {
      // Without a program it is not yet known which parts will be read.
      const Manifest& manifest = open.recordings(side);
      const Mapping::Access access =
          manifest.program().tensors().empty() ? Mapping::Access::kReadOnDemand : kReadOnly;
      ASSIGN_OR_RETURN(Recording recording,
                       Recording::Map(manifest, fds.at(side + 1).get(), access));
      sides.push_back(std::move(recording));
    }
    const audit::Options options{.in_full = open.in_full(), .strict_sums = open.strict_sums()};
    Judge& judge = judge_.emplace(std::move(inputs), std::move(sides), options);
    if (uses_gpu_) judge.UseGpu(*gpu_, open.sides());
    return absl::OkStatus();
  }

  // Kept from run to run.
  std::unique_ptr<gpu_audit::Gpu> gpu_;
  int device_ = 0;
  bool uses_gpu_ = false;
  std::optional<Judge> judge_;
};

}  // namespace
}  // namespace zooparity

int main(int argc, char** argv) {
  zooparity::KeepFreedMemory();
  if (argc == 2 && std::string_view(argv[1]) == "--live") {
    std::ios::sync_with_stdio(false);
    zooparity::JudgeLiveWindows(std::cin, std::cout);
    return 0;
  }
  zooparity::JudgeProcess process;
  return zooparity::ServeRequests<zooparity::wire::JudgeRequest>(
      std::bind_front(&zooparity::JudgeProcess::Handle, &process));
}
