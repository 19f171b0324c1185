#include "server/comparison/compare.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/names.h"
#include "proto/status_macros.h"
#include "server/comparison/memory.h"
#include "server/comparison/request.h"
#include "server/comparison/side.h"
#include "server/comparison/verdict.h"

namespace zooparity {
namespace {

// The judge reports after each operation, and is not under test, so --timeout does not apply.
constexpr ChildProcess::Seconds kJudgePatience(3600);

class Comparison {
 public:
  Comparison(const Job& job, WorkerPool& pool, std::stop_token stop, const ProgressSink& progress,
             v1::Report& report)
      : job_(job), pool_(pool), stop_(std::move(stop)), progress_(progress), report_(report) {
    for (int index = 0; index < std::ssize(job.sides); ++index)
      sides_.emplace_back(job, index, pool, stop_);
  }

  // Fills in the report, but for its verdict. Returns what ended the run early.
  absl::Status Run() {
    absl::Status interruption = RunSteps();
    for (int index = 0; index < std::ssize(sides_); ++index) {
      sides_[index].Finish();
      *report_.mutable_sides(index)->mutable_environment() = sides_[index].environment().facts();
      if (const auto& finding = sides_[index].finding()) *report_.add_findings() = *finding;
    }
    wire::JudgeRequest close;
    close.mutable_close();
    if (judge_.process && CallJudge(close, "cleaning up").ok()) pool_.PutBack(std::move(judge_));
    return interruption;
  }

 private:
  absl::Status RunSteps() {
    Announce("making the inputs");
    ASSIGN_OR_RETURN(Inputs inputs, Inputs::Create(job_));
    // Before the sides start, so that damaged data are refused wherever the run was sent.
    RETURN_IF_ERROR(MakeBatch(inputs, 0));
    Announce("starting the sides");
    RETURN_IF_ERROR(OnEachSideAtOnce([](RunningSide& side) { return side.Start(); }));
    RETURN_IF_ERROR(CheckFitsNow(job_));
    Announce("preparing the operations");
    RETURN_IF_ERROR(OnEachSideAtOnce([&](RunningSide& side) { return side.Prepare(inputs); }));
    RETURN_IF_ERROR(OpenJudge(inputs));
    for (int step = 0; step < job_.request.steps() && !overflowed_; ++step) {
      if (step > 0) RETURN_IF_ERROR(MakeBatch(inputs, step));
      RETURN_IF_ERROR(RunStep(step));
    }
    return absl::OkStatus();
  }

  absl::Status MakeBatch(Inputs& inputs, int step) {
    RETURN_IF_ERROR(inputs.MakeBatch(step));
    report_.set_inputs_digest(inputs.Digest());
    return absl::OkStatus();
  }

  absl::Status OnEachSideAtOnce(const std::function<absl::Status(RunningSide&)>& action) {
    std::vector<std::future<absl::Status>> results;
    results.reserve(sides_.size());
    for (RunningSide& side : sides_)
      results.push_back(std::async(std::launch::async, action, std::ref(side)));
    absl::Status first_error;
    for (auto& result : results) first_error.Update(result.get());
    return first_error;
  }

  absl::Status OpenJudge(const Inputs& inputs) {
    ASSIGN_OR_RETURN(judge_, pool_.TakeJudge());
    wire::JudgeRequest request;
    wire::JudgeRequest::Open& open = *request.mutable_open();
    open.set_mxnet_error(job_.request.preset() == kMxnetPreset);
    *open.mutable_inputs() = inputs.recording().manifest();
    std::vector<int> fds = {inputs.fd()};
    for (const RunningSide& side : sides_) {
      *open.add_sides() = side.manifest();
      fds.push_back(side.fd());
    }
    return CallJudge(request, "opening the recordings", fds).status();
  }

  // The sides take turns, so that each has all the cores. Those that finish are judged even if
  // another does not.
  absl::Status RunStep(int step) {
    wire::JudgeRequest request;
    request.mutable_judge()->set_step(step);
    absl::Status interruption;
    for (int index = 0; index < std::ssize(sides_); ++index) {
      const std::string activity =
          absl::StrCat("step ", step, ": running ", job_.sides[index].spec.text);
      Announce(activity);
      const absl::Status ran = sides_[index].RunStep(
          step, [&](int done, int total) { Announce(activity, done, total); });
      if (ran.ok()) request.mutable_judge()->add_sides(index);
      interruption.Update(ran);
    }
    ASSIGN_OR_RETURN(const wire::Reply reply,
                     CallJudge(request, absl::StrCat("step ", step, ": judging")));
    Append(reply.judgement());
    return interruption;
  }

  absl::StatusOr<wire::Reply> CallJudge(const wire::JudgeRequest& request,
                                        const std::string& activity,
                                        std::span<const int> fds = {}) {
    Announce(activity);
    const ChildProcess::Watch watch{
        .stop = stop_,
        .is_hung = [](ChildProcess::Seconds silence) { return silence > kJudgePatience; },
        .on_progress =
            [&](const v1::Progress& part) { Announce(activity, part.done(), part.total()); }};
    absl::StatusOr<wire::Reply> reply = judge_.process->Call(request, watch, fds);
    if (reply.ok()) return reply;
    judge_.process.reset();
    return absl::UnavailableError(absl::StrCat("the judge failed: ", reply.status().message()));
  }

  void Append(const wire::Judgement& judgement) {
    report_.mutable_findings()->MergeFrom(judgement.findings());
    report_.mutable_audits()->MergeFrom(judgement.audits());
    report_.mutable_divergences()->MergeFrom(judgement.divergences());
    for (const auto& [side, loss] : judgement.losses())
      report_.mutable_sides(side)->add_losses(loss);
    for (const auto& [side, error] : judgement.mxnet_errors())
      report_.mutable_sides(side)->set_mxnet_error(error);

    const Program& program = job_.sides[0].program;
    const TensorKey logits = KeyOf(program.tensors(program.logits()));
    for (const v1::Divergence& divergence : judgement.divergences()) {
      if (TensorKey(divergence.layer(), divergence.phase(), divergence.tensor()) != logits)
        continue;
      report_.mutable_sides(divergence.side())->add_logits_relative_l2(divergence.relative_l2());
    }
    overflowed_ = std::ranges::count(judgement.audits(), v1::AUDIT_OUTCOME_OVERFLOWED,
                                     &v1::Audit::outcome) > 0;
  }

  void Announce(const std::string& activity, int64_t done = 0, int64_t total = 0) const {
    v1::Progress progress;
    progress.set_activity(activity);
    progress.set_done(done);
    progress.set_total(total);
    progress_(progress);
  }

  const Job& job_;
  WorkerPool& pool_;
  const std::stop_token stop_;
  const ProgressSink& progress_;
  v1::Report& report_;
  std::vector<RunningSide> sides_;
  WarmProcess judge_;
  // Further steps would hold nothing but NaN.
  bool overflowed_ = false;
};

}  // namespace

absl::StatusOr<v1::Report> Compare(const Job& job, WorkerPool& pool, const std::stop_token& stop,
                                   const ProgressSink& progress) {
  const auto began = std::chrono::steady_clock::now();
  v1::Report report;
  report.set_format_version(kReportFormatVersion);
  report.set_zooparity_version(ProjectVersion());
  report.set_seed(job.request.seed());
  *report.mutable_comparison() = job.request;
  *report.mutable_timings()->mutable_started() = google::protobuf::util::TimeUtil::GetCurrentTime();
  for (const Job::Side& side : job.sides) report.add_sides()->set_backend(side.spec.text);

  const absl::Status interruption = Comparison(job, pool, stop, progress, report).Run();
  if (stop.stop_requested()) return absl::CancelledError("cancelled");
  // A fault that was found stays found, whatever a later batch holds.
  if (absl::IsInvalidArgument(interruption) && report.findings().empty()) return interruption;
  Decide(interruption, report);
  report.mutable_timings()->set_total_seconds(
      ChildProcess::Seconds(std::chrono::steady_clock::now() - began).count());
  return report;
}

}  // namespace zooparity
