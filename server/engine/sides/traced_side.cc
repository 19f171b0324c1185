#include "server/engine/sides/traced_side.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/plan/same_work.h"
#include "server/engine/verdict/unchecked.h"

namespace zooparity {
namespace {

// The layer that holds all others.
constexpr const char* kWholeModel = "(model)";

bool IsDeath(const v1::Finding& finding) {
  return finding.kind() == v1::FINDING_KIND_CRASHED || finding.kind() == v1::FINDING_KIND_HUNG;
}

bool LiesIn(const std::string& layer, const v1::Finding& finding) {
  return layer == kWholeModel || (finding.layer() + ".").starts_with(layer + ".");
}

}  // namespace

TracedSide::TracedSide(const Job& job, int index, const v1::Report& report)
    : job_(job),
      report_(report),
      trace_(*job.sides[index].trace),
      first_step_(job.sides[index].first_step.get()),
      index_(index),
      name_(job.sides[index].spec.text),
      label_(absl::StrCat("side ", index, " (", name_, ")")) {
  step_.manifest.mutable_program()->set_format_version(kProgramFormatVersion);
  step_.manifest.mutable_plan()->set_traced(true);
  step_.manifest.mutable_plan()->set_bytes(trace_.file().size());
}

absl::Status TracedSide::Start() {
  if (trace_.runs() > 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(label_, " is unavailable: ", trace_.summary().gap()));
}

absl::Status TracedSide::Prepare(const Inputs& inputs) {
  ASSIGN_OR_RETURN(other_work_, LayersWithOtherWork(job_, index_, inputs.recording()));
  return absl::OkStatus();
}

absl::Status TracedSide::RunStep(int step, const OnProgress& /*on_progress*/) {
  run_ += step == 0;
  step_number_ = step;
  takes_part_ = false;
  if (run_ >= trace_.runs()) return absl::OkStatus();
  if (step >= trace_.steps(run_))
    return absl::OutOfRangeError(absl::StrCat("the trace of ", label_, " ends before step ", step));
  ASSIGN_OR_RETURN(step_, run_ == 0 && step == 0 ? *first_step_ : trace_.Load(run_, step));
  if (step_.rest.has_death()) {
    is_alive_ = false;
    death_ = Stamped(step_.rest.death());
    return absl::AbortedError(absl::StrCat(label_, " could not go on in step ", step));
  }
  fresh_buffers_.clear();
  for (const int64_t buffer : step_.buffers) {
    if (seen_buffers_.insert(buffer).second) fresh_buffers_.push_back(buffer);
  }
  takes_part_ = true;
  if (const double seconds = step_.rest.seconds();
      seconds > 0 && step <= std::ssize(step_seconds_)) {
    step_seconds_.resize(std::max<size_t>(step_seconds_.size(), step + 1), INFINITY);
    step_seconds_[step] = std::min(step_seconds_[step], seconds);
  }
  return absl::OkStatus();
}

absl::Status TracedSide::Restart(const Inputs& /*inputs*/) {
  is_alive_ = true;
  return absl::OkStatus();
}

void TracedSide::Finish() {
  const auto& faults = trace_.summary().faults();
  if (const auto death = std::ranges::find_if(faults, IsDeath); death != faults.end())
    death_ = Stamped(*death);
}

void TracedSide::Enter(wire::JudgeRequest::Judge& request) const {
  if (!takes_part_) return;
  request.add_sides(index_);
  (*request.mutable_traced())[index_] = step_.manifest;
  for (const int64_t position : fresh_buffers_) {
    wire::Checksum& checksum = *request.add_checksums();
    checksum.set_side(index_);
    checksum.set_position(position);
    checksum.set_length(trace_.buffer(position).length);
    checksum.set_crc(trace_.buffer(position).checksum);
  }
}

void TracedSide::AddFaults(wire::Judgement& judgement) const {
  if (!takes_part_) return;
  auto& findings = *judgement.mutable_findings();
  // What changed a tensor may explain what the audit found, and so comes first.
  for (const v1::Finding& fault : step_.rest.faults()) *findings.Add() = Stamped(fault);
  std::rotate(findings.pointer_begin(), findings.pointer_end() - step_.rest.faults_size(),
              findings.pointer_end());
  for (const v1::Finding& fault : trace_.summary().faults()) {
    // A wrong operation in a module explains why its sides differ, and is surer of which to blame.
    const bool is_explained = std::ranges::any_of(findings, [&](const v1::Finding& finding) {
      return finding.has_operation() && LiesIn(fault.layer(), finding);
    });
    if (!IsDeath(fault) && !is_explained && !LacksItsOtherSide(fault))
      *findings.Add() = Stamped(fault);
  }
}

v1::Side TracedSide::Describe() const {
  const v1::Side& stated = trace_.summary().side();
  v1::Side side;
  side.set_backend(name_);
  *side.mutable_environment() = stated.environment();
  // An empty environment means that a side did not start.
  if (trace_.runs() > 0) side.mutable_environment()->insert({"library", "a trace"});
  if (stated.has_unrecorded()) *side.mutable_unrecorded() = stated.unrecorded();
  *side.mutable_reruns() = stated.reruns();
  side.mutable_reruns()->Add(other_work_.begin(), other_work_.end());
  for (const v1::Finding& fault : trace_.summary().faults()) {
    if (!LacksItsOtherSide(fault)) continue;
    v1::Rerun& rerun = *side.add_reruns();
    rerun.set_layer(fault.layer());
    rerun.set_reason("it differed from a side whose trace is not here");
  }
  for (v1::Rerun& rerun : *side.mutable_reruns()) {
    rerun.set_layer(Printable(rerun.layer()));
    rerun.set_listed(rerun.likeness() == v1::LIKENESS_UNSPECIFIED &&
                     IsListed(job_.request, rerun.layer()));
  }
  side.mutable_step_seconds()->Assign(step_seconds_.begin(), step_seconds_.end());
  return side;
}

absl::Status TracedSide::Gap() const {
  const TraceSummary& summary = trace_.summary();
  if (!summary.gap().empty())
    return absl::UnknownError(absl::StrCat(label_, " was not checked in full: ", summary.gap()));
  // The digest of the sides that run now grows with each step.
  const bool is_whole = run_ > 0 || step_number_ + 1 == job_.request.steps();
  if (const absl::Status same =
          CheckSameInputs(job_, index_, is_whole ? report_.inputs_digest() : "");
      !same.ok())
    return absl::UnknownError(absl::StrCat(label_, " ", same.message()));
  if (summary.side().unrecorded().likeness() == v1::LIKENESS_DIFFERENT) {
    return absl::UnknownError(absl::StrFormat(
        "without recording, the result of %s is another (by %.2g), so the recording may hide a "
        "fault",
        label_, summary.side().unrecorded().relative_l2()));
  }
  v1::Side side = Describe();
  *side.mutable_coverage() = report_.sides(index_).coverage();
  RETURN_IF_ERROR(CheckAllListed(label_, side));
  return side.coverage().audited_operations() > 0
             ? absl::OkStatus()
             : absl::UnknownError(absl::StrCat("nothing was audited in a step of ", label_));
}

std::optional<int> TracedSide::SideThatWas(int index) const {
  for (int side = 0; side < std::ssize(job_.sides); ++side) {
    const Trace* const other = job_.sides[side].trace.get();
    if (side != index_ && other != nullptr && WereRecordedTogether(trace_, *other) &&
        other->summary().side_index() == index)
      return side;
  }
  return std::nullopt;
}

bool TracedSide::LacksItsOtherSide(const v1::Finding& finding) const {
  return finding.has_other_side() && !SideThatWas(finding.other_side());
}

v1::Finding TracedSide::Stamped(v1::Finding finding) const {
  finding.set_side(index_);
  finding.set_step(step_number_);
  if (LacksItsOtherSide(finding)) finding.clear_other_side();
  if (finding.has_other_side())
    finding.set_other_side(SideThatWas(finding.other_side()).value_or(0));
  for (v1::Finding& consequence : *finding.mutable_consequences())
    consequence = Stamped(consequence);
  return finding;
}

}  // namespace zooparity
