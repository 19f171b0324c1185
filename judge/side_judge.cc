#include "judge/side_judge.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <memory>
#include <set>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/program/formats.h"
#include "core/recording/faults.h"
#include "core/recording/fingerprint.h"
#include "core/recording/layout.h"
#include "core/recording/naming.h"
#include "judge/executors/cpu/rules.h"
#include "judge/executors/cpu/shared_sums.h"
#include "judge/findings/coverage.h"
#include "judge/findings/findings.h"
#include "judge/gpu_sample.h"
#include "judge/passes.h"

namespace zooparity {
namespace {

constexpr const char* kChecking = "judge: fingerprints and inputs";

bool AreSame(const Recording& own, TensorId id, const Recording& inputs, TensorId given) {
  const Tensor& tensor = own.tensor(id);
  const std::span<const std::byte> a = own.Buffer(id), b = inputs.Buffer(given);
  if (tensor.type() == inputs.tensor(given).type() &&
      SameLayout(ShapeOf(tensor), own.plan().buffers(id).layout(),
                 inputs.plan().buffers(given).layout()) &&
      std::memcmp(a.data(), b.data(), a.size()) == 0) {
    return true;
  }
  // A reproducer may hold a NaN among its inputs.
  const auto same = [](double x, double y) { return x == y || (std::isnan(x) && std::isnan(y)); };
  return std::ranges::equal(own.View(id).Read(), inputs.View(given).Read(), same);
}

bool IsZero(std::span<const std::byte> buffer) {
  return IsFilledWith(buffer.data(), buffer.size(), 0);
}

bool AreRight(const std::vector<audit::Assessment>& assessments) {
  return std::ranges::all_of(assessments, [](const audit::Assessment& assessment) {
    return assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND || assessment.has_no_rule;
  });
}

}  // namespace

SideJudge::SideJudge(int side, Recording recording)
    : side_(side), recording_(std::move(recording)) {
  Grow();
}

void SideJudge::Grow() {
  const Program& program = recording_.program();
  tensors_.resize(program.tensors_size());
  assessments_.resize(program.operations_size());
  for (int index = static_cast<int>(work_.size()); index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    std::string work = operation.SerializeAsString() +
                       recording_.plan().implementations(index).SerializeAsString();
    for (const Ids* ids : {&operation.inputs(), &operation.outputs()}) {
      for (const TensorId id : *ids)
        absl::StrAppend(&work, recording_.tensor(id).SerializeAsString(),
                        recording_.plan().buffers(id).layout().SerializeAsString());
    }
    work_.push_back(std::hash<std::string>()(work));
  }
}

bool SideJudge::RepeatsOriginal(int step) const {
  return recording_.plan().has_trail() && originals_.contains(step) &&
         std::ranges::equal(originals_.at(step).fingerprints, recording_.fingerprints());
}

void SideJudge::BeginStep(int step) {
  step_ = step;
  has_died_ = has_varied_ = false;
  for (TensorState& state : tensors_) {
    state.arrival = 0;
    state.is_corrupted = false;
  }
}

void SideJudge::Open(const wire::Window& window, int round) {
  window_ = &window;
  round_ = round;
  has_died_ = window.end() == wire::Window::END_OF_SIDE;
  if (window.has_manifest()) {
    Manifest manifest;
    if (window.first_operation() > 0) {
      manifest = recording_.manifest();
    } else {
      tensors_.clear();
      assessments_.clear();
      work_.clear();
    }
    manifest.MergeFrom(window.manifest());
    recording_ = recording_.At(std::move(manifest));
    Grow();
  }
  const auto original = originals_.find(step_);
  const bool is_same_work = original != originals_.end() &&
                            std::ranges::mismatch(work_, original->second.work).in1 == work_.end();
  original_ = is_same_work ? &original->second : nullptr;
  for (const TensorId id : window.observed().corrupted()) tensors_[id].is_corrupted = true;
  passed_early_.clear();
  for (const Pass& pass : window.observed().passes()) passed_early_[pass.operation()] = &pass;
}

bool SideJudge::IsInMemory(TensorId id) const {
  const Plan::Buffer& buffer = recording_.plan().buffers(id);
  if (buffer.has_released_at() && window_->first_operation() >= buffer.released_at()) return false;
  return tensors_[id].arrival > 0 || recording_.tensor(id).origin() != ORIGIN_COMPUTED;
}

// An input from an earlier window is read again, since it may have changed meanwhile. So is all
// that is still in memory at the end of the step, and after a write past a guard zone.
std::vector<TensorId> SideJudge::TensorsOfWindow() const {
  std::vector<bool> is_used(tensors_.size());
  bool has_overrun = false;
  for (int index = window_->first_operation(); index < window_->end_operation(); ++index) {
    const Operation& operation = recording_.program().operations(index);
    for (const TensorId id : operation.inputs()) is_used[id] = true;
    for (const TensorId id : operation.outputs()) is_used[id] = true;
    has_overrun |= !OverrunsOf(recording_, index).empty();
  }
  const bool reads_all = window_->end() != wire::Window::END_OF_WINDOW || has_overrun;
  std::vector<TensorId> ids;
  for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
    if (is_used[id] || (reads_all && IsInMemory(id))) ids.push_back(id);
  }
  return ids;
}

void SideJudge::ReadTensors(const gpu_audit::Preview& preview, std::vector<Task>& tasks) {
  scans_ = {};
  scanned_.clear();
  is_previewed_ = !preview.scans.empty();
  for (const TensorId id : TensorsOfWindow()) {
    const auto seen = preview.scans.find(id);
    scanned_.emplace_back(
        id, seen != preview.scans.end() ? &seen->second : &scans_.Add(recording_, id));
  }
  for (const wire::Checksum& checksum : window_->checksums()) scans_.Add(checksum);
  scans_.AddTasks(recording_, kChecking, tasks);
}

void SideJudge::CheckIntegrity(const Recording& inputs, std::vector<Task>& tasks) {
  for (const auto& [id, scan] : scanned_) {
    const Tensor& tensor = recording_.tensor(id);
    const bool is_computed = tensor.origin() == ORIGIN_COMPUTED;
    // The scan has all that is needed of most tensors, and a task would cost more than the check.
    if (is_computed && (tensor.type() == DATA_TYPE_F32 || is_previewed_)) {
      CheckTensor(id, *scan, inputs);
    } else {
      tasks.push_back({is_computed ? 0 : 4 * std::ssize(recording_.Buffer(id)),
                       [this, id = id, scan = scan, &inputs] { CheckTensor(id, *scan, inputs); },
                       kChecking});
    }
  }
}

void SideJudge::CheckTensor(TensorId id, const Scan& scan, const Recording& inputs) {
  const Tensor& tensor = recording_.tensor(id);
  TensorState& state = tensors_[id];
  const bool is_new = state.arrival == 0;
  if (is_new) {
    state.arrival = round_;
    state.fingerprint =
        recording_.plan().has_trail() ? recording_.fingerprints()[id] : scan.fingerprint;
    state.is_finite = tensor.type() == DATA_TYPE_F32
                          ? scan.are_finite_floats
                          : !is_previewed_ && AreFinite(tensor.type(), recording_.Buffer(id));
  }
  if (state.is_corrupted) return;
  if (scan.fingerprint != state.fingerprint) {
    state.corruption = "it changed after it was written; something else wrote to its memory";
  } else if (is_new && tensor.origin() != ORIGIN_COMPUTED) {
    state.corruption = CheckGiven(id, inputs);
  }
  state.is_corrupted = !state.corruption.empty();
}

std::string SideJudge::CheckGiven(TensorId id, const Recording& inputs) {
  const Tensor& tensor = recording_.tensor(id);
  TensorState& state = tensors_[id];
  if (!recording_.plan().copies_inputs()) {
    state.negligible = IsZero(recording_.Buffer(id));
    return "";
  }
  if (tensor.origin() == ORIGIN_STATE && step_ > 0)
    return state.fingerprint == state.carried_fingerprint ? ""
                                                          : "it is not what the step before left";
  if (IsAsOriginally(id)) return "";
  const std::optional<TensorId> given = inputs.Find(KeyOf(tensor));
  state.negligible = given && IsZero(inputs.Buffer(*given));
  return given && AreSame(recording_, id, inputs, *given) ? "" : "it is not what the server gave";
}

bool SideJudge::TouchesCorruption(const Operation& operation) const {
  const auto corrupted = [&](TensorId id) {
    return tensors_[id].is_corrupted || tensors_[BaseOf(recording_.program(), id)].is_corrupted;
  };
  return std::ranges::any_of(operation.inputs(), corrupted) ||
         std::ranges::any_of(operation.outputs(), corrupted);
}

bool SideJudge::IsAsOriginally(TensorId id) const {
  return original_ != nullptr && tensors_[id].fingerprint == original_->fingerprints[id];
}

bool SideJudge::AreAsOriginally(const Ids& ids) const {
  return std::ranges::all_of(ids, [&](TensorId id) { return IsAsOriginally(id); });
}

std::optional<SideJudge::Assessments> SideJudge::Settled(int index) const {
  const Operation& operation = recording_.program().operations(index);
  // The recording no longer shows what such an operation read or wrote.
  if (TouchesCorruption(operation)) return audit::Unchecked(operation);
  if (passed_early_.contains(index)) return AssessmentsOf(*passed_early_.at(index));
  if (AreAsOriginally(operation.inputs()) && AreAsOriginally(operation.outputs()))
    return original_->assessments[index];
  return std::nullopt;
}

gpu_audit::Uploads SideJudge::Unaudited() const {
  gpu_audit::Uploads uploads{
      recording_, {}, [this](TensorId id) { return tensors_[id].fingerprint; }};
  for (int index = window_->first_operation(); index < window_->end_operation(); ++index) {
    const Operation& operation = recording_.program().operations(index);
    const bool has_rule =
        operation.opcode() == REGION || audit::RuleOf(operation).expect != nullptr;
    if (has_rule && !Settled(index)) uploads.operations.push_back(index);
  }
  return uploads;
}

void SideJudge::Audit(const audit::Options& options, const gpu_audit::Passes& passes,
                      std::vector<Task>& tasks) {
  const Program& program = recording_.program();
  const auto shared_sums = std::make_shared<audit::SharedSums>();
  const std::set<int> sample = SampleOf(program, passes);
  for (int index = window_->first_operation(); index < window_->end_operation(); ++index) {
    if (std::optional<Assessments> settled = Settled(index)) {
      assessments_[index] = *std::move(settled);
      continue;
    }
    const bool has_passed = passes.contains(index);
    if (has_passed) assessments_[index] = passes.at(index);
    if (has_passed && !sample.contains(index)) continue;
    const Operation& operation = program.operations(index);
    audit::Options own = options;
    own.inputs_are_finite = std::ranges::all_of(
        operation.inputs(), [&](TensorId id) { return tensors_[id].is_finite; });
    own.shared_sums = shared_sums.get();
    const auto run = [this, index, own, has_passed, shared_sums] {
      Assessments found = audit::AuditOperation(recording_, index, own);
      if (!has_passed || !ArePlainPasses(found)) assessments_[index] = std::move(found);
    };
    tasks.push_back({audit::AuditBytes(program, operation), run,
                     "judge: auditing " + absl::AsciiStrToLower(Opcode_Name(operation.opcode()))});
  }
}

std::optional<TensorId> SideJudge::FindVariation(int index) const {
  const Operation& operation = recording_.program().operations(index);
  if (original_ == nullptr || !AreAsOriginally(operation.inputs()) ||
      !AreRight(assessments_[index]) || !AreRight(original_->assessments[index])) {
    return std::nullopt;
  }
  for (const TensorId id : operation.outputs()) {
    if (!IsAsOriginally(id)) return id;
  }
  return std::nullopt;
}

std::optional<int> SideJudge::FindOtherWork() const {
  if (!originals_.contains(step_)) return std::nullopt;
  const auto other = std::ranges::mismatch(work_, originals_.at(step_).work).in1;
  if (other == work_.end()) return std::nullopt;
  // A recorder gives up on an operation whose input was corrupted.
  const auto index = static_cast<int>(other - work_.begin());
  return recording_.program().operations(index).opcode() == OPAQUE ? std::nullopt
                                                                   : std::optional(index);
}

// The first finding explains the others.
std::vector<v1::Finding> SideJudge::FindingsAt(int index) const {
  std::vector<v1::Finding> findings = OverrunsOf(recording_, index);
  for (const audit::Assessment& assessment : assessments_[index]) {
    if (assessment.IsFault()) findings.push_back(FindingOf(recording_, index, assessment));
  }
  if (recording_.plan().implementations(index).deterministic()) {
    if (const std::optional<TensorId> varied = FindVariation(index))
      findings.push_back(BrokenPromiseOf(recording_, index, *varied));
  }
  return findings;
}

std::vector<v1::Finding> SideJudge::TakeCauses() {
  std::vector<v1::Finding> corruptions;
  for (const auto& [id, scan] : scanned_) {
    if (const std::string seen = std::exchange(tensors_[id].corruption, ""); !seen.empty())
      corruptions.push_back(CorruptionOf(recording_, id, seen));
  }
  std::vector<v1::Finding> causes;
  for (int index = window_->first_operation(); index < window_->end_operation(); ++index) {
    const std::vector<v1::Finding> findings = FindingsAt(index);
    if (findings.empty()) continue;
    // A second opinion with no operands of its own is on all the work before it.
    const Operation& operation = recording_.program().operations(index);
    if (operation.attributes().witness().is_second_opinion() && operation.inputs_size() == 2 &&
        !causes.empty()) {
      causes.front().mutable_consequences()->Add(findings.begin(), findings.end());
      continue;
    }
    v1::Finding& cause = causes.emplace_back(findings.front());
    cause.set_dependent_results(CountDependents(recording_.program(), index));
    cause.mutable_consequences()->Add(findings.begin() + 1, findings.end());
    // A write that got past a guard zone may have gone on into other tensors.
    if (cause.kind() == v1::FINDING_KIND_OVERRUN) {
      cause.mutable_consequences()->Add(corruptions.begin(), corruptions.end());
      corruptions.clear();
    }
  }
  // An operation that dies may write anywhere first, and is then the cause itself.
  if (!has_died_) causes.insert(causes.begin(), corruptions.begin(), corruptions.end());
  return causes;
}

// The gradient of a bias before batch norm is the sum of that layer's rounding errors. And a bias
// that starts at zero and only ever gets gradients of pure noise is pure noise too.
void SideJudge::FollowNegligible(const Operation& operation) {
  const Opcode opcode = operation.opcode();
  const auto shape = [&](TensorId id) { return Nchw(ShapeOf(recording_.tensor(id))); };
  const auto is_by_channel = [&](TensorId id) { return shape(id).n * shape(id).pixels() == 1; };
  if (opcode == BATCH_NORM_BACKWARD || opcode == BATCH_NORM_RELU_BACKWARD ||
      (opcode == NORMALIZE_BACKWARD_DATA && is_by_channel(operation.inputs(3)))) {
    tensors_[operation.outputs(0)].centered = true;
  } else if (opcode == FORMULA_SUM && is_by_channel(operation.outputs(0))) {
    tensors_[operation.outputs(0)].negligible |=
        operation.attributes().formula() == "x0" &&
        tensors_[BaseOf(recording_.program(), operation.inputs(0))].centered;
  } else if ((opcode == CONVOLUTION_BACKWARD_WEIGHTS || opcode == DENSE_BACKWARD_WEIGHTS) &&
             operation.outputs_size() > 1) {
    tensors_[operation.outputs(1)].negligible |= tensors_[operation.inputs(1)].centered;
  } else if (opcode == WEIGHTED_SUM || opcode == CAST) {
    tensors_[operation.outputs(0)].negligible |=
        std::ranges::all_of(operation.inputs(), [&](TensorId id) { return IsNegligible(id); });
  }
}

void SideJudge::Conclude(wire::Judgement& judgement) {
  const auto add = [&](v1::Finding finding) {
    *judgement.add_findings() = Attributed(std::move(finding), side_, step_, window_->companions());
  };
  // What changed a tensor may explain what the audit found, and so comes first.
  for (const Change& change : window_->observed().changes()) add(CorruptionOf(change));
  for (const v1::Finding& fault : window_->observed().faults()) add(fault);
  for (v1::Finding& cause : TakeCauses()) add(std::move(cause));
  if (!has_died_) ConcludeOperations(judgement);
  if (window_->end() == wire::Window::END_OF_STEP) EndStep(judgement);
  window_ = nullptr;
}

void SideJudge::ConcludeOperations(wire::Judgement& judgement) {
  const auto stamp = [&](auto& message) {
    message.set_side(side_);
    message.set_step(step_);
  };
  const std::optional<int> other_work = FindOtherWork();
  for (int index = window_->first_operation(); index < window_->end_operation(); ++index) {
    const Operation& operation = recording_.program().operations(index);
    for (const audit::Assessment& assessment : assessments_[index]) {
      stamp(*judgement.add_audits() = AuditOf(recording_, index, assessment));
      if (assessment.rounded_early)
        stamp(*judgement.add_observations() = ObservationOf(recording_, index, assessment));
      tensors_[operation.outputs(assessment.output)].negligible =
          assessment.zero_within_bound && !assessment.IsFault();
    }
    if (AreRight(assessments_[index])) FollowNegligible(operation);
    const std::optional<TensorId> varied =
        index == other_work ? operation.outputs(0) : FindVariation(index);
    if (!varied || std::exchange(has_varied_, true)) continue;
    v1::Repeatability::Variation& variation = (*judgement.mutable_variations())[side_];
    variation.set_step(step_);
    variation.set_operation(index);
    NameTensor(recording_.tensor(*varied), variation);
    NameKernel(recording_.manifest(), index, variation);
  }
}

void SideJudge::EndStep(wire::Judgement& judgement) {
  const Program& program = recording_.program();
  judgement.add_completed(side_);
  (*judgement.mutable_coverages())[side_] = CoverageOf(program, assessments_);
  if (program.has_loss())
    (*judgement.mutable_losses())[side_] = recording_.View(program.loss()).Read().front();

  if (!originals_.contains(step_) && std::ranges::none_of(tensors_, &TensorState::is_corrupted)) {
    Original& original = originals_[step_] = {.work = work_, .assessments = assessments_};
    for (const TensorState& state : tensors_) original.fingerprints.push_back(state.fingerprint);
  }
  // State that nothing updates has to stay as it is.
  for (TensorState& state : tensors_) state.carried_fingerprint = state.fingerprint;
  for (const Carry& carry : program.carries()) tensors_[carry.state()] = tensors_[carry.updated()];
}

}  // namespace zooparity
