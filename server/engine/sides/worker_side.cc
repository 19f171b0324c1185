#include "server/engine/sides/worker_side.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "core/recording/faults.h"
#include "core/recording/naming.h"
#include "core/recording/schedule.h"
#include "server/engine/plan/memory.h"
#include "server/engine/plan/traces.h"

namespace zooparity {
namespace {

using Seconds = ChildProcess::Seconds;

constexpr int kBareSteps = 3;
// The TraceSummary.comparison_id of the sides that this comparison runs itself.
constexpr const char* kThisComparison = "(this comparison)";

void AddLayerTimes(const Program& program, const std::vector<double>& seconds, v1::Side& side) {
  std::map<std::tuple<std::string, std::string, v1::Phase>, v1::LayerTime*> entries;
  for (int index = 0; index < std::ssize(seconds); ++index) {
    const Operation& operation = program.operations(index);
    const v1::Phase phase = PhaseOf(program, operation);
    v1::LayerTime*& entry = entries[{operation.layer(), operation.family(), phase}];
    if (entry == nullptr) entry = side.add_layer_times();
    entry->set_layer(operation.layer());
    entry->set_op(operation.family());
    entry->set_phase(phase);
    entry->set_seconds(entry->seconds() + seconds[index]);
  }
}

// Outside its operations a worker allocates, fills and copies the whole recording, and the counter
// stands still. A short timeout must not take that for a hang.
Seconds HousekeepingAllowance(const Program& program) {
  constexpr double kSlowestBytesPerSecond = 100e6;
  return Seconds(5 + RecordingBytes(program) / kSlowestBytesPerSecond);
}

}  // namespace

WorkerSide::WorkerSide(const Job& job, int index, WorkerPool& pool, std::stop_token stop)
    : side_(job.SideOrWitness(index)),
      index_(index),
      label_(index < std::ssize(job.sides)
                 ? absl::StrCat("side ", index, " (", side_.spec.text, ")")
                 : side_.spec.text),
      request_(job.request),
      timeout_(job.request.timeout()),
      pool_(pool),
      stop_(std::move(stop)) {
  *manifest_.mutable_program() = side_.program;
  *summary_.mutable_work() = WorkOf(request_);
  summary_.set_seed(request_.seed());
  summary_.set_comparison_id(kThisComparison);
  summary_.set_side_index(index);
}

void WorkerSide::Finish() {
  wire::WorkerRequest request;
  request.mutable_forget();
  if (worker_.process && Call(request, nullptr).ok()) pool_.PutBack(std::move(worker_));
}

absl::Status WorkerSide::Start() {
  absl::StatusOr<WarmProcess> worker = pool_.TakeWorker(side_.spec, stop_);
  if (!worker.ok()) {
    return {worker.status().code(),
            absl::StrCat(label_, " is unavailable: ", worker.status().message())};
  }
  worker_ = *std::move(worker);
  environment_ = worker_.environment;
  return absl::OkStatus();
}

std::optional<int64_t> WorkerSide::gpu_bytes() const {
  const auto fact = environment_.facts().find("device_memory_bytes");
  int64_t bytes = 0;
  const bool is_known =
      fact != environment_.facts().end() && absl::SimpleAtoi(fact->second, &bytes);
  return gpu() && is_known ? std::optional(bytes) : std::nullopt;
}

absl::Status WorkerSide::Prepare(const Inputs& inputs) {
  if (!recording_.valid()) {
    ASSIGN_OR_RETURN(recording_, CreateSharedMemory("zooparity-recording", Counter::kPageBytes));
    ASSIGN_OR_RETURN(counter_, Counter::Map(recording_.get()));
  }
  wire::WorkerRequest request;
  wire::WorkerRequest::Prepare& prepare = *request.mutable_prepare();
  *prepare.mutable_program() = side_.program;
  *prepare.mutable_inputs() = inputs.recording().manifest();
  prepare.mutable_faults()->Assign(side_.faults.begin(), side_.faults.end());
  // With the same seed, a planted crash would come after the same number of runs each time.
  for (wire::Fault& fault : *prepare.mutable_faults())
    fault.set_seed(fault.seed() + (restarts_ << 32));
  prepare.mutable_layouts()->insert(side_.layouts.begin(), side_.layouts.end());
  prepare.set_own_layouts(side_.own_layouts);
  prepare.set_stress(request_.stress());
  prepare.set_implementation(request_.implementation());
  prepare.set_list_offers(request_.list_offers());
  *prepare.mutable_schedule() = schedule_;
  ASSIGN_OR_RETURN(const wire::Reply reply,
                   Call(request, nullptr, std::array{recording_.get(), inputs.fd()}));
  *manifest_.mutable_plan() = reply.plan();
  return absl::OkStatus();
}

absl::Status WorkerSide::Restart(const Inputs& inputs) {
  const std::string plan = manifest_.plan().SerializeAsString();
  ++restarts_;
  counter_->Store(std::nullopt);
  RETURN_IF_ERROR(Start());
  RETURN_IF_ERROR(Prepare(inputs));
  // The judge reads the recording by the first plan.
  if (manifest_.plan().SerializeAsString() == plan) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat(label_, " chose other kernels after its crash"));
}

void WorkerSide::BeginStep(int step) {
  runs_ += step == 0;
  step_ = step;
  const std::vector<int> ends = WindowEnds(side_.program, schedule_, (runs_ + step) % 2 == 0);
  window_ends_.assign(ends.begin(), ends.end());
  end_operation_ = 0;
  kernel_seconds_of_step_ = 0;
}

absl::Status WorkerSide::RunWindow(int step, const OnProgress& on_progress) {
  if (window_ends_.empty()) BeginStep(step);
  first_operation_ = std::exchange(end_operation_, window_ends_.front());
  window_ends_.pop_front();
  wire::WorkerRequest request;
  request.mutable_step()->set_step(step);
  request.mutable_step()->set_first_operation(first_operation_);
  request.mutable_step()->set_end_operation(end_operation_);
  ASSIGN_OR_RETURN(const wire::Reply reply, Call(request, on_progress));
  BookTimes(reply.kernel_times().seconds());
  NoteWindow(end_operation_,
             window_ends_.empty() ? wire::Window::END_OF_STEP : wire::Window::END_OF_WINDOW);
  return absl::OkStatus();
}

void WorkerSide::BookTimes(const google::protobuf::RepeatedField<double>& seconds) {
  kernel_seconds_ = std::accumulate(seconds.begin(), seconds.end(), 0.0);
  kernel_seconds_of_step_ += kernel_seconds_;
  if (std::ssize(operation_seconds_) < end_operation_)
    operation_seconds_.resize(end_operation_, INFINITY);
  const auto least = operation_seconds_.begin() + first_operation_;
  std::transform(seconds.begin(), seconds.end(), least, least, std::ranges::min);
  if (!window_ends_.empty()) return;
  if (step_ == std::ssize(step_seconds_)) step_seconds_.push_back(INFINITY);
  step_seconds_[step_] = std::min(step_seconds_[step_], kernel_seconds_of_step_);
}

absl::Status WorkerSide::Deliver() {
  if (manifest_.plan().in_place()) return absl::OkStatus();
  wire::WorkerRequest request;
  request.mutable_deliver();
  return Call(request, nullptr).status();
}

absl::Status WorkerSide::TimeBareStep() {
  wire::WorkerRequest request;
  request.mutable_bare_step();
  std::array<double, kBareSteps> seconds{};
  for (double& each : seconds) {
    ASSIGN_OR_RETURN(const wire::Reply reply, Call(request, nullptr));
    each = reply.bare_step_seconds();
  }
  std::ranges::sort(seconds);
  bare_step_seconds_ = seconds[kBareSteps / 2];
  return absl::OkStatus();
}

v1::Side WorkerSide::Describe() const {
  v1::Side side;
  side.set_backend(side_.spec.text);
  *side.mutable_environment() = environment_.facts();
  side.mutable_step_seconds()->Assign(step_seconds_.begin(), step_seconds_.end());
  side.set_bare_step_seconds(bare_step_seconds_);
  AddLayerTimes(side_.program, operation_seconds_, side);
  return side;
}

absl::StatusOr<wire::Reply> WorkerSide::Call(const wire::WorkerRequest& request,
                                             const OnProgress& on_progress,
                                             std::span<const int> fds) {
  // A bare step does not advance the counter either.
  const Seconds allowance = HousekeepingAllowance(side_.program) +
                            Seconds(request.has_bare_step() ? 10 * kernel_seconds_of_step_ : 0);
  std::optional<int> position;
  Seconds arrived(0);
  const auto is_hung = [&](Seconds now) {
    if (const std::optional<int> current = Position(); current != position) {
      position = current;
      arrived = now;
      if (position && on_progress) on_progress(*position, side_.program.operations_size());
    }
    return now - arrived > (position ? timeout_ : timeout_ + allowance);
  };
  absl::StatusOr<wire::Reply> reply = worker_.process->Call(request, {stop_, is_hung}, fds);
  if (reply.ok()) return reply;

  worker_.process.reset();
  window_.reset();
  window_ends_.clear();
  const absl::Status& failure = reply.status();
  // An error while preparing only turns the operation down; in a step, it breaks a promise.
  const bool failed_in_step =
      (request.has_step() || request.has_deliver()) && absl::IsInternal(failure);
  if (failed_in_step || absl::IsAborted(failure) || absl::IsDeadlineExceeded(failure))
    NoteDeath(failure);
  std::string place;
  if (const std::optional<int> index = Position()) {
    const Operation& operation = side_.program.operations(*index);
    place = absl::StrCat(" at ", operation.layer(), ", ", Name(PhaseOf(side_.program, operation)));
  }
  return absl::Status(failure.code(), absl::StrCat(label_, " could not go on in step ", step_,
                                                   place, ": ", failure.message()));
}

std::optional<int> WorkerSide::Position() const {
  const std::optional<int> index = counter_ ? counter_->Load() : std::nullopt;
  // A worker that has run wild may have overwritten its counter.
  return index >= 0 && index < side_.program.operations_size() ? index : std::nullopt;
}

void WorkerSide::NoteDeath(const absl::Status& failure) {
  Death death;
  if (absl::IsDeadlineExceeded(failure)) {
    death.set_silent_seconds(timeout_.count());
  } else {
    death.set_error(Printable(failure.message()));
  }
  v1::Finding& finding = finding_.emplace(Attributed(FindingOf(death), index_, step_));
  const std::optional<int> index = Position();
  if (!index) return;
  finding.MergeFrom(FindingAt(manifest_, *index));
  // What it died of may lie in an earlier operation.
  if (manifest_.plan().in_place() && *index >= first_operation_ && *index < end_operation_)
    NoteWindow(*index, wire::Window::END_OF_SIDE);
}

void WorkerSide::NoteWindow(int end_operation, wire::Window::End end) {
  wire::Window& window = window_.emplace();
  window.set_side(index_);
  window.set_first_operation(first_operation_);
  window.set_end_operation(end_operation);
  window.set_end(end);
}

}  // namespace zooparity
