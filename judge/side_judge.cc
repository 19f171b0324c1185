#include "judge/side_judge.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <iterator>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/program/formats.h"
#include "core/recording/fingerprint.h"
#include "core/recording/layout.h"
#include "core/recording/naming.h"
#include "judge/findings/coverage.h"
#include "judge/findings/findings.h"
#include "judge/rules/shared_sums.h"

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
    : side_(side),
      recording_(std::move(recording)),
      tensors_(recording_.program().tensors_size()),
      assessments_(recording_.program().operations_size()) {}

void SideJudge::Open(Manifest step, std::vector<Scan> scans) {
  recording_ = recording_.At(std::move(step));
  trace_scans_ = std::move(scans);
  tensors_.assign(recording_.program().tensors_size(), {});
  assessments_.assign(recording_.program().operations_size(), {});
  work_.clear();
  for (int index = 0; index < std::ssize(assessments_); ++index) {
    const Operation& operation = recording_.program().operations(index);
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
  return originals_.contains(step) &&
         std::ranges::equal(originals_.at(step).fingerprints, recording_.fingerprints());
}

void SideJudge::CheckIntegrity(const wire::JudgeRequest::Judge& request, const Recording& inputs,
                               const gpu_audit::Preview& preview, std::vector<Task>& tasks) {
  const Program& program = recording_.program();
  step_ = request.step();

  original_ = originals_.contains(step_) && originals_.at(step_).work == work_
                  ? &originals_.at(step_)
                  : nullptr;
  completed_operations_ = request.cut_short().contains(side_) ? request.cut_short().at(side_)
                                                              : program.operations_size();

  if (recording_.plan().traced()) {
    for (const TensorId id : recording_.plan().corrupted())
      tensors_[id].corruption = "the trace says so";
    for (TensorId id = 0; id < std::ssize(tensors_); ++id)
      tasks.push_back({0, [this, id] { NoteTracedTensor(id, trace_scans_[id]); }, kChecking});
    return;
  }
  const auto check = [&](TensorId id, int64_t bytes) {
    const auto seen = preview.scans.find(id);
    if (seen == preview.scans.end()) {
      tasks.push_back(
          {bytes, [this, id, &inputs] { CheckTensor(id, ScanTensor(id), inputs); }, kChecking});
      return;
    }
    tensors_[id].is_finite = seen->second.are_finite_floats;
    // A computed tensor has only its fingerprint to match, and in a preview each does.
    if (recording_.tensor(id).origin() == ORIGIN_COMPUTED) return;
    tasks.push_back(
        {bytes,
         [this, id, scan = seen->second, &inputs] { CheckTensor(id, scan.fingerprint, inputs); },
         kChecking});
  };
  for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
    tensors_[id].corruption.clear();
    if (recording_.tensor(id).origin() != ORIGIN_COMPUTED)
      check(id, 4 * std::ssize(recording_.Buffer(id)));
  }
  for (int index = 0; index < completed_operations_; ++index) {
    for (const TensorId id : program.operations(index).outputs()) check(id, 0);
  }
}

uint64_t SideJudge::ScanTensor(TensorId id) {
  const std::span<const std::byte> buffer = recording_.Buffer(id);
  const Scan scan = ScanOf(buffer.data(), buffer.size());
  tensors_[id].is_finite = IsFinite(id, scan);
  return scan.fingerprint;
}

bool SideJudge::IsFinite(TensorId id, const Scan& scan) const {
  const DataType type = recording_.tensor(id).type();
  return type == DATA_TYPE_F32 ? scan.are_finite_floats : AreFinite(type, recording_.Buffer(id));
}

void SideJudge::CheckTensor(TensorId id, uint64_t fingerprint, const Recording& inputs) {
  const Tensor& tensor = recording_.tensor(id);
  TensorState& state = tensors_[id];
  if (fingerprint != recording_.fingerprints()[id]) {
    state.corruption = "it changed after it was written; something else wrote to its memory";
  } else if (tensor.origin() == ORIGIN_STATE && step_ > 0) {
    if (fingerprint != state.carried_fingerprint)
      state.corruption = "it is not what the step before left";
  } else if (tensor.origin() != ORIGIN_COMPUTED && !IsAsOriginally(id)) {
    const std::optional<TensorId> given = inputs.Find(KeyOf(tensor));
    if (!given || !AreSame(recording_, id, inputs, *given))
      state.corruption = "it is not what the server gave";
    state.negligible = given && IsZero(inputs.Buffer(*given));
  }
}

// Its recorder has looked for corruption already.
void SideJudge::NoteTracedTensor(TensorId id, const Scan& scan) {
  recording_.fingerprints()[id] = scan.fingerprint;
  tensors_[id].is_finite = IsFinite(id, scan);
  tensors_[id].negligible = IsZero(recording_.Buffer(id));
}

bool SideJudge::TouchesCorruption(const Operation& operation) const {
  const auto corrupted = [&](TensorId id) {
    return !tensors_[id].corruption.empty() ||
           !tensors_[BaseOf(recording_.program(), id)].corruption.empty();
  };
  return std::ranges::any_of(operation.inputs(), corrupted) ||
         std::ranges::any_of(operation.outputs(), corrupted);
}

bool SideJudge::IsAsOriginally(TensorId id) const {
  return original_ != nullptr && recording_.fingerprints()[id] == original_->fingerprints[id];
}

bool SideJudge::AreAsOriginally(const Ids& ids) const {
  return std::ranges::all_of(ids, [&](TensorId id) { return IsAsOriginally(id); });
}

void SideJudge::Audit(const audit::Options& options, const gpu_audit::Preview& preview,
                      std::vector<Task>& tasks) {
  const Program& program = recording_.program();
  const auto shared_sums = std::make_shared<audit::SharedSums>();
  for (int index = 0; index < completed_operations_; ++index) {
    const Operation& operation = program.operations(index);
    const bool are_finite = std::ranges::all_of(
        operation.inputs(), [&](TensorId id) { return tensors_[id].is_finite; });
    if (TouchesCorruption(operation)) {
      // The recording no longer shows what such an operation read or wrote.
      assessments_[index] = audit::Unchecked(operation);
    } else if (AreAsOriginally(operation.inputs()) && AreAsOriginally(operation.outputs())) {
      assessments_[index] = original_->assessments[index];
    } else if (are_finite && preview.passes.contains(index)) {
      assessments_[index] = preview.passes.at(index);
    } else {
      tasks.push_back(
          {audit::AuditBytes(program, operation),
           [this, index, own = options, are_finite, shared_sums]() mutable {
             own.inputs_are_finite = are_finite;
             own.shared_sums = shared_sums.get();
             assessments_[index] = audit::AuditOperation(recording_, index, own);
           },
           "judge: auditing " + absl::AsciiStrToLower(Opcode_Name(operation.opcode()))});
    }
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

// The first explains the others.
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

std::vector<v1::Finding> SideJudge::Causes() const {
  std::vector<v1::Finding> corruptions;
  for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
    if (!tensors_[id].corruption.empty() && !recording_.plan().traced())
      corruptions.push_back(CorruptionOf(recording_, id, tensors_[id].corruption));
  }
  std::vector<v1::Finding> causes;
  for (int index = 0; index < completed_operations_; ++index) {
    const std::vector<v1::Finding> findings = FindingsAt(index);
    if (findings.empty()) continue;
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
  if (!IsCutShort()) causes.insert(causes.begin(), corruptions.begin(), corruptions.end());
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
  const Program& program = recording_.program();
  const auto stamp = [&](auto& message) {
    message.set_side(side_);
    message.set_step(step_);
  };
  for (v1::Finding& cause : Causes()) {
    stamp(cause);
    for (v1::Finding& consequence : *cause.mutable_consequences()) stamp(consequence);
    *judgement.add_findings() = std::move(cause);
  }
  if (IsCutShort()) return;

  const std::optional<int> other_work = FindOtherWork();
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    for (const audit::Assessment& assessment : assessments_[index]) {
      stamp(*judgement.add_audits() = AuditOf(recording_, index, assessment));
      if (assessment.rounded_early)
        stamp(*judgement.add_observations() = ObservationOf(recording_, index, assessment));
      tensors_[operation.outputs(assessment.output)].negligible =
          assessment.zero_within_bound && !assessment.IsFault();
    }
    if (AreRight(assessments_[index])) FollowNegligible(operation);
    if (const std::optional<TensorId> varied =
            index == other_work ? operation.outputs(0) : FindVariation(index);
        varied && !judgement.variations().contains(side_)) {
      v1::Repeatability::Variation& variation = (*judgement.mutable_variations())[side_];
      variation.set_step(step_);
      variation.set_operation(index);
      NameTensor(recording_.tensor(*varied), variation);
      NameKernel(recording_.manifest(), index, variation);
    }
  }
  (*judgement.mutable_coverages())[side_] = CoverageOf(program, assessments_);
  if (program.has_loss())
    (*judgement.mutable_losses())[side_] = recording_.View(program.loss()).Read().front();

  const std::span<const uint64_t> fingerprints = recording_.fingerprints();
  // State that nothing updates has to stay as it is.
  for (TensorId id = 0; id < std::ssize(tensors_); ++id)
    tensors_[id].carried_fingerprint = fingerprints[id];
  for (const Carry& carry : program.carries()) tensors_[carry.state()] = tensors_[carry.updated()];
  const bool intact = std::ranges::all_of(
      tensors_, [](const TensorState& state) { return state.corruption.empty(); });
  if (!originals_.contains(step_) && intact)
    originals_[step_] = {work_, {fingerprints.begin(), fingerprints.end()}, assessments_};
}

}  // namespace zooparity
