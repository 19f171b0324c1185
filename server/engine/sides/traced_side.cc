#include "server/engine/sides/traced_side.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "core/recording/faults.h"

namespace zooparity {

TracedSide::TracedSide(const Job& job, int index)
    : planned_(job.sides[index]),
      trace_(*planned_.trace),
      index_(index),
      takes_passes_(job.sides.size() == 1 && trace_.runs() == 1 && job.request.uploads().empty()),
      label_(absl::StrCat("side ", index, " (", planned_.spec.text, ")")) {
  manifest_.mutable_program()->set_format_version(kProgramFormatVersion);
  manifest_.mutable_plan()->set_bytes(trace_.file().size());
}

absl::Status TracedSide::Start() {
  if (trace_.runs() > 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(label_, " is unavailable: ", trace_.summary().gap()));
}

absl::StatusOr<Trace::Step> TracedSide::Load(int run, int step) const {
  if (run == 0 && step == 0) return *planned_.first_step;
  return trace_.Load(run, step);
}

absl::Status TracedSide::RunWindow(int step, const OnProgress& /*on_progress*/) {
  run_ += step == 0;
  step_ = step;
  window_.reset();
  if (run_ >= trace_.runs()) return absl::OkStatus();
  if (step >= trace_.steps(run_))
    return absl::OutOfRangeError(absl::StrCat("the trace of ", label_, " ends before step ", step));
  ASSIGN_OR_RETURN(Trace::Step loaded, Load(run_, step));
  if (!loaded.rest.passes().empty() && !takes_passes_) {
    return Refusal(trace_.file().name(),
                   ": it lacks the tensors of operations that passed while it was recorded, and so "
                   "can be judged only alone and on the recorder's machine");
  }
  if (loaded.rest.has_death()) {
    is_alive_ = false;
    death_ = Attributed(loaded.rest.death(), index_, step);
    return absl::AbortedError(absl::StrCat(label_, " could not go on in step ", step));
  }
  if (const double seconds = loaded.rest.seconds();
      seconds > 0 && step <= std::ssize(step_seconds_)) {
    step_seconds_.resize(std::max<size_t>(step_seconds_.size(), step + 1), INFINITY);
    step_seconds_[step] = std::min(step_seconds_[step], seconds);
  }
  manifest_ = loaded.manifest;
  window_ = WindowOf(std::move(loaded));
  return absl::OkStatus();
}

wire::Window TracedSide::WindowOf(Trace::Step step) {
  wire::Window window;
  window.set_side(index_);
  window.set_end_operation(step.manifest.program().operations_size());
  window.set_end(wire::Window::END_OF_STEP);
  window.set_source(Printable(trace_.file().name()));
  *window.mutable_manifest() = std::move(step.manifest);
  *window.mutable_observed() = std::move(step.rest);
  if (!std::exchange(has_sent_summary_, true)) {
    *window.mutable_summary() = trace_.summary();
    step.buffers.insert(trace_.summary_buffers().begin(), trace_.summary_buffers().end());
  }
  for (const int64_t position : step.buffers) {
    if (!sent_buffers_.insert(position).second) continue;
    wire::Checksum& checksum = *window.add_checksums();
    checksum.set_side(index_);
    checksum.set_position(position);
    checksum.set_length(trace_.buffer(position).length);
    checksum.set_crc(trace_.buffer(position).checksum);
  }
  return window;
}

absl::Status TracedSide::Restart(const Inputs& /*inputs*/) {
  is_alive_ = true;
  return absl::OkStatus();
}

void TracedSide::Finish() {
  const auto& faults = trace_.summary().faults();
  if (const auto death = std::ranges::find_if(faults, IsDeath); death != faults.end())
    death_ = Attributed(*death, index_, step_);
}

absl::StatusOr<std::optional<Program>> TracedSide::ProgramOf(int step) const {
  if (trace_.runs() == 0 || step >= trace_.steps(0)) return std::nullopt;
  ASSIGN_OR_RETURN(Trace::Step loaded, Load(0, step));
  if (loaded.rest.has_death()) return std::nullopt;
  return std::move(*loaded.manifest.mutable_program());
}

absl::StatusOr<std::optional<Recording>> TracedSide::GivenIn(int run, int step,
                                                             const Inputs& /*inputs*/) const {
  if (run >= trace_.runs() || step >= trace_.steps(run)) return std::nullopt;
  ASSIGN_OR_RETURN(Trace::Step loaded, Load(run, step));
  if (loaded.rest.has_death()) return std::nullopt;
  return Recording::Map(std::move(loaded.manifest), fd(), Mapping::Access::kReadOnDemand);
}

v1::Side TracedSide::Describe() const {
  const v1::Side& stated = trace_.summary().side();
  v1::Side side;
  side.set_backend(planned_.spec.text);
  *side.mutable_environment() = stated.environment();
  // An empty environment means that a side did not start.
  if (trace_.runs() > 0) side.mutable_environment()->insert({"library", "a trace"});
  // A recorder may state these outcomes in place of trials for the judge.
  if (stated.has_unrecorded() && !trace_.summary().has_unrecorded_trial())
    *side.mutable_unrecorded() = stated.unrecorded();
  *side.mutable_reruns() = stated.reruns();
  for (v1::Rerun& rerun : *side.mutable_reruns()) rerun.set_layer(Printable(rerun.layer()));
  *side.mutable_compiled() = stated.compiled();
  for (v1::CompiledGraph& graph : *side.mutable_compiled()) {
    for (std::string* text : {graph.mutable_layer(), graph.mutable_source(),
                              graph.mutable_compiler(), graph.mutable_judged_whole_because()})
      *text = Printable(*text);
  }
  if (stated.has_sample()) *side.mutable_sample() = stated.sample();
  side.mutable_step_seconds()->Assign(step_seconds_.begin(), step_seconds_.end());
  return side;
}

}  // namespace zooparity
