#include "server/engine/compare.h"

#include <algorithm>
#include <cmath>
#include <future>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/clock.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "core/recording/faults.h"
#include "server/engine/artifacts.h"
#include "server/engine/explainer.h"
#include "server/engine/plan/memory.h"
#include "server/engine/plan/windows.h"
#include "server/engine/request/request.h"
#include "server/engine/sides/same_work.h"
#include "server/engine/step_runner.h"
#include "server/engine/stopwatch.h"
#include "server/engine/verdict/first_fault.h"
#include "server/engine/verdict/gate.h"
#include "server/engine/verdict/implementation_changes.h"
#include "server/engine/verdict/known_faults.h"
#include "server/engine/verdict/ledger.h"
#include "server/engine/verdict/unchecked.h"
#include "server/engine/verdict/verdict.h"

namespace zooparity {
namespace {

// After so many crashes the rate is known well enough. A hang ends a series at once: each would
// cost a whole timeout.
constexpr int kMostCrashes = 10;
// Reruns of a seed that failed, before its fault is taken to depend on the data.
constexpr int kConfirmations = 8;

std::optional<TensorKey> LogitsOf(const Program& program) {
  return program.has_logits() ? std::optional(KeyOf(program.tensors(program.logits())))
                              : std::nullopt;
}

class Comparison {
 public:
  Comparison(const Job& job, WorkerPool& pool, const std::stop_token& stop, const Sinks& sinks,
             Stopwatch& stopwatch, v1::Report& report)
      : job_(job),
        request_(job.request),
        sinks_(sinks),
        stopwatch_(stopwatch),
        report_(report),
        announce_(std::bind_front(&Comparison::SendProgress, this)),
        ledger_(report, LogitsOf(job.sides[0].program)),
        sides_(MakeSides(job, pool, stop)),
        judge_(job, pool, stop, announce_, report),
        explainer_(job, pool, stop, announce_, report),
        reproducers_(job, sinks.reproducer),
        artifacts_(job, sides_, ledger_),
        runner_(job, sides_, judge_, reproducers_, announce_, stopwatch) {}

  // Fills in the report, but for its verdict. Returns the error that cut the run short, if any.
  absl::Status Run() {
    absl::Status interruption = RunAll();
    run_label_.clear();
    explainer_.Finish();
    // The judge and the sides finish at once, since each unmaps gigabytes.
    announce_("cleaning up", 0, 0);
    const std::future<void> judge_finished =
        std::async(std::launch::async, &RunningJudge::Finish, &judge_);
    OnEachSideAtOnce([](RunningSide& side) {
      side.Finish();
      return absl::OkStatus();
    }).IgnoreError();
    judge_finished.wait();
    for (int index = 0; index < std::ssize(sides_); ++index) BookSide(index);
    ledger_.Close(!interruption.ok());
    return interruption;
  }

  // After Run: why not everything that ran was checked, if so.
  absl::Status Gap() const {
    absl::Status gap = ledger_.gap();
    gap.Update(sides_gap_);
    for (int index = 0; index < report_.sides_size(); ++index) {
      if (!report_.sides(index).incomplete()) continue;
      gap.Update(absl::UnknownError(SideName(report_, index) + " did not complete every step"));
    }
    return gap;
  }

 private:
  absl::Status RunAll() {
    announce_("making the inputs", 0, 0);
    ASSIGN_OR_RETURN(Inputs inputs, Inputs::Create(job_));
    // Before the sides start, so that damaged data are refused wherever the run was sent.
    RETURN_IF_ERROR(inputs.Make(request_.seed(), 0));
    report_.set_inputs_digest(inputs.Digest());
    stopwatch_.Lap("making the inputs");
    announce_("starting the sides", 0, 0);
    RETURN_IF_ERROR(OnEachSideAtOnce([](RunningSide& side) { return side.Start(); }));
    RETURN_IF_ERROR(CheckFitsNow(job_));
    FitStepsToGpus();
    stopwatch_.Lap("starting the sides");
    announce_("preparing the operations", 0, 0);
    const auto on_gpu =
        std::ranges::find_if(sides_, [](const auto& side) { return side->gpu().has_value(); });
    auto judge_started = std::async(std::launch::async, &RunningJudge::Start, &judge_,
                                    on_gpu == sides_.end() ? std::nullopt : (*on_gpu)->gpu());
    RETURN_IF_ERROR(OnEachSideAtOnce([&](RunningSide& side) { return side.Prepare(inputs); }));
    RETURN_IF_ERROR(NoteOtherWork(inputs));
    RETURN_IF_ERROR(judge_started.get());
    std::vector<const RunningSide*> recordings;
    recordings.reserve(sides_.size());
    for (const auto& side : sides_) recordings.push_back(side.get());
    explainer_.Prepare(inputs, recordings);
    stopwatch_.Lap("preparing kernels and memory");
    RETURN_IF_ERROR(judge_.Open(inputs, recordings));
    stopwatch_.Lap("starting the judge");

    for (int index = 0; index < request_.seeds() && !HasFoundEnough(); ++index)
      RETURN_IF_ERROR(RunSeed(index, inputs));
    return request_.profile() && report_.findings().empty() ? TimeBareSteps() : absl::OkStatus();
  }

  void FitStepsToGpus() {
    double least = INFINITY;
    for (const auto& side : sides_) {
      if (const std::optional<int64_t> bytes = side->gpu_bytes())
        least = std::min(least, static_cast<double>(*bytes));
    }
    const std::vector<Schedule> schedules = SchedulesForGpu(job_, least);
    for (size_t index = 0; index < schedules.size(); ++index)
      sides_[index]->Reschedule(schedules[index]);
  }

  absl::Status NoteOtherWork(const Inputs& inputs) {
    for (int index = 0; index < std::ssize(sides_); ++index) {
      ASSIGN_OR_RETURN(other_work_[index], LayersWithOtherWork(job_, sides_, index, inputs));
    }
    return absl::OkStatus();
  }

  absl::Status TimeBareSteps() {
    run_label_.clear();
    announce_("timing bare steps", 0, 0);
    for (const auto& side : sides_) RETURN_IF_ERROR(side->TimeBareStep());
    stopwatch_.Lap("timing bare steps");
    return absl::OkStatus();
  }

  void BookStep(double seconds, bool repeat) {
    v1::Timings& timings = *report_.mutable_timings();
    if (ledger_.in_first_run()) timings.add_step_seconds(seconds);
    if (!repeat) return;
    const double mean = timings.repeated_step_seconds();
    timings.set_repeated_step_seconds(mean + (seconds - mean) / ++repeated_steps_);
  }

  absl::Status OnEachSideAtOnce(const std::function<absl::Status(RunningSide&)>& action) {
    std::vector<std::future<absl::Status>> results;
    results.reserve(sides_.size());
    for (const auto& side : sides_)
      results.push_back(std::async(std::launch::async, action, std::ref(*side)));
    absl::Status first_error;
    for (auto& result : results) first_error.Update(result.get());
    return first_error;
  }

  // A finding that the gate tolerates is not the failure that is being looked for.
  bool HasFoundEnough() const {
    return request_.until_fail() &&
           !std::ranges::all_of(report_.findings(), [&](const v1::Finding& finding) {
             return MayBeTolerated(report_, finding);
           });
  }

  absl::Status RunSeed(int index, Inputs& inputs) {
    const uint64_t seed = request_.seed() + index;
    for (int repeat = 0; repeat < request_.repeat() && !HasFoundEnough(); ++repeat) {
      if (const int runs = request_.seeds() * request_.repeat(); runs > 1) {
        run_label_ =
            absl::StrCat("run ", index * request_.repeat() + repeat + 1, " of ", runs, ", ");
      }
      ledger_.BeginRun(seed, /*counted=*/true);
      RETURN_IF_ERROR(RunOnce(seed, repeat > 0, inputs));
      if (ledger_.run_overflowed() && report_.findings().empty()) break;
    }
    // Only the same work again can tell a race from a fault that depends on the data.
    if (request_.seeds() == 1 || request_.repeat() > 1 || !ledger_.run_had_new_finding())
      return absl::OkStatus();
    for (int rerun = 0; rerun < kConfirmations && ledger_.run_failed(); ++rerun) {
      ledger_.BeginRun(seed, /*counted=*/false);
      RETURN_IF_ERROR(RunOnce(seed, /*repeat=*/true, inputs));
    }
    return absl::OkStatus();
  }

  absl::Status RunOnce(uint64_t seed, bool repeat, Inputs& inputs) {
    absl::Status ran = RunSteps(seed, repeat, inputs);
    ran.Update(artifacts_.EndRun(seed, report_.inputs_digest()));
    return ran;
  }

  absl::Status RunSteps(uint64_t seed, bool repeat, Inputs& inputs) {
    for (const auto& side : sides_) {
      if (!side->is_alive()) RETURN_IF_ERROR(side->Restart(inputs));
    }
    for (int step = 0; step < request_.steps() && !ledger_.run_overflowed(); ++step) {
      const double began = stopwatch_.Seconds();
      RETURN_IF_ERROR(inputs.Make(seed, step));
      if (ledger_.in_first_run()) report_.set_inputs_digest(inputs.Digest());
      if (ledger_.in_first_run() && step + 1 == request_.steps()) whole_digest_ = inputs.Digest();
      stopwatch_.Lap("making the inputs");
      const auto while_judging = [&] {
        if (judge_.uses_gpu() && step + 1 < request_.steps()) inputs.Anticipate(seed, step + 1);
      };
      RETURN_IF_ERROR(RunStep(step, repeat, while_judging));
      stopwatch_.Lap("booking and saving");
      if (!std::ranges::all_of(sides_, &RunningSide::is_alive)) break;
      BookStep(stopwatch_.Seconds() - began, repeat);
      if (!ledger_.in_first_run() || !request_.explain()) continue;
      RETURN_IF_ERROR(explainer_.ExplainStep(step, judge_));
      stopwatch_.Lap("explaining");
    }
    return absl::OkStatus();
  }

  // A crash ends the run, but is no error unless the series must end too.
  absl::Status RunStep(int step, bool repeat, const std::function<void()>& while_judging) {
    wire::JudgeRequest::Judge asked;
    asked.set_step(step);
    asked.set_repeat(repeat);
    asked.set_wants_predictions(ledger_.in_first_run() && step == 0);
    asked.set_wants_outputs(asked.wants_predictions() && request_.keep_outputs());
    ASSIGN_OR_RETURN(const StepRunner::Outcome outcome, runner_.Run(asked, while_judging));

    const wire::Judgement& judgement = outcome.judgement;
    if (outcome.judging.ok()) {
      for (v1::Finding* finding : ledger_.AddStep(judgement))
        reproducers_.Save(*sides_[finding->side()], *finding);
    }
    absl::Status interruption;
    std::vector<v1::Finding> deaths;
    for (const auto& [error, death] : outcome.failures) {
      if (!death || death->kind() == v1::FINDING_KIND_HUNG || ++crashes_ >= kMostCrashes)
        interruption.Update(error);
      if (death) BookDeath(deaths.emplace_back(*death), judgement);
    }
    reproducers_.EndStep();
    AnnounceFault();
    RETURN_IF_ERROR(outcome.judging);
    interruption.Update(artifacts_.AddStep(judgement, deaths));
    return interruption;
  }

  void AnnounceFault() {
    if (!sinks_.fault || has_announced_fault_) return;
    if (const std::optional<v1::Report> fault = ReportOfFirstFault(report_)) {
      has_announced_fault_ = true;
      sinks_.fault(*fault);
    }
  }

  void BookDeath(const v1::Finding& death, const wire::Judgement& judgement) {
    const RunningSide& side = *sides_[death.side()];
    // What a GPU computed died with its worker, but another side had nearly the same inputs. Those
    // of a reproducer were not computed.
    const bool has_own_inputs = side.manifest().plan().in_place() || IsOneOperation(request_);
    for (v1::Finding* finding : ledger_.AddCrashOrHang(death)) {
      if (!has_own_inputs && judgement.completed().empty()) continue;
      reproducers_.CutOut(judge_, *finding, has_own_inputs ? death.side() : judgement.completed(0));
      reproducers_.Save(side, *finding);
    }
  }

  void BookSide(int index) {
    RunningSide& side = *sides_[index];
    const Plan& plan = side.manifest().plan();
    v1::Side& reported = *report_.mutable_sides(index);
    reported.MergeFrom(side.Describe());
    reported.mutable_reruns()->Add(other_work_[index].begin(), other_work_[index].end());
    MarkListedReruns(request_, reported);
    if (const absl::Status gap = GapOf(index); !gap.ok()) {
      reported.set_incomplete(true);
      sides_gap_.Update(gap);
    }
    for (const std::string& note : side.summary().notes()) report_.add_notes(Printable(note));
    if (report_.inputs_digest().empty())
      report_.set_inputs_digest(Printable(side.summary().inputs_digest()));
    if (IsOneOperation(request_) && !plan.implementations().empty()) {
      reported.set_library_command(plan.implementations().rbegin()->library_command());
      *reported.mutable_offers() = plan.implementations().rbegin()->offers();
    }
    if (const SideSpec& spec = job_.sides[index].spec;
        spec.identifies_library && spec.backend == job_.sides[0].spec.backend)
      ListImplementationChanges(sides_[0]->manifest(), side.manifest(), reported);
    if (request_.preset() == kMxnetPreset && !reported.tolerance_scores().empty())
      reported.set_mxnet_error(reported.tolerance_scores(0).mxnet());
    // A death in preparing or in cleaning up leaves no recording to cut a reproducer from.
    if (const std::optional<v1::Finding> death = side.TakeFinding()) {
      for (v1::Finding* finding : ledger_.AddCrashOrHang(*death))
        reproducers_.SaveSeeded(side, *finding);
    }
  }

  // Why a side cannot pass even if each of its steps does.
  absl::Status GapOf(int index) const {
    if (const std::string& stated = sides_[index]->summary().gap(); !stated.empty())
      return NotCheckedInFull(report_, index, stated);
    if (const absl::Status same = CheckSameInputs(job_, sides_, index, whole_digest_); !same.ok())
      return absl::UnknownError(absl::StrCat(SideName(report_, index), " ", same.message()));
    return CheckSideCanPass(report_, index);
  }

  void SendProgress(const std::string& activity, int64_t done, int64_t total) const {
    if (!sinks_.progress) return;
    v1::Progress progress;
    progress.set_activity(run_label_ + activity);
    progress.set_done(done);
    progress.set_total(total);
    sinks_.progress(progress);
  }

  const Job& job_;
  const v1::Comparison& request_;
  const Sinks& sinks_;
  Stopwatch& stopwatch_;
  v1::Report& report_;
  const Announce announce_;
  std::string run_label_;
  Ledger ledger_;
  const Sides sides_;
  // By side.
  std::map<int, std::vector<v1::Rerun>> other_work_;
  // Of the server's inputs, once those of every step of the first run have been made.
  std::string whole_digest_;
  // The first reason why a side cannot pass.
  absl::Status sides_gap_;
  bool has_announced_fault_ = false;
  int crashes_ = 0;
  int repeated_steps_ = 0;
  RunningJudge judge_;
  Explainer explainer_;
  Reproducers reproducers_;
  Artifacts artifacts_;
  StepRunner runner_;
};

}  // namespace

absl::StatusOr<v1::Report> Compare(const Job& job, WorkerPool& pool, const std::stop_token& stop,
                                   const Sinks& sinks) {
  v1::Report report;
  Stopwatch stopwatch(*report.mutable_timings());
  report.set_format_version(kReportFormatVersion);
  report.set_fingerprint_method(kFingerprintMethod);
  report.set_zooparity_version(ProjectVersion());
  report.set_seed(job.request.seed());
  *report.mutable_comparison() = job.request;
  report.mutable_injections()->Assign(job.injections.begin(), job.injections.end());
  for (const std::string& note : job.notes) report.add_notes(Printable(note));
  *report.mutable_timings()->mutable_started() = Now();
  for (const Job::Side& side : job.sides) report.add_sides()->set_backend(side.spec.text);

  absl::Status interruption, unchecked;
  {
    Comparison comparison(job, pool, stop, sinks, stopwatch, report);
    interruption = comparison.Run();
    unchecked = comparison.Gap();
  }
  // A fault that was found stays found, whatever ends the run.
  if (stop.stop_requested()) {
    const std::string why = sinks.why_stopped ? sinks.why_stopped() : "";
    if (why.empty() || report.findings().empty())
      return absl::CancelledError("cancelled" + WhatWasSeen(report));
    if (!interruption.ok()) interruption = absl::CancelledError(why);
  }
  if (absl::IsInvalidArgument(interruption) && report.findings().empty()) return interruption;
  const absl::Status& gap = interruption.ok() ? unchecked : interruption;
  report.set_gap(Printable(gap.message()));
  Decide(gap, report);
  // A crash or a hang is the finding itself, and is not told twice.
  if (!interruption.ok() && !report.findings().empty() && !IsDeath(report.findings(0)))
    absl::StrAppend(report.mutable_reason(), "; the run was then cut short: ", report.gap());
  ApplyGate(report);
  stopwatch.Lap("cleaning up");
  report.mutable_timings()->set_total_seconds(stopwatch.Seconds());
  return report;
}

}  // namespace zooparity
