#include "backends/judge/side_judge.h"

#include <algorithm>
#include <utility>

#include "backends/audit/audit.h"
#include "backends/judge/findings.h"
#include "backends/recording/fingerprint.h"

namespace zooparity {

SideJudge::SideJudge(int side, Recording recording)
    : side_(side),
      recording_(std::move(recording)),
      tensors_(recording_.program().tensors_size()),
      assessments_(recording_.program().operations_size()) {}

void SideJudge::CheckIntegrity(int step, const Recording& inputs, std::vector<Task>& tasks) {
  for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
    const bool given = recording_.tensor(id).origin() != ORIGIN_COMPUTED;
    tasks.push_back({given ? 4 * std::ssize(recording_.Buffer(id)) : 0,
                     [this, id, step, &inputs] { CheckTensor(id, step, inputs); }});
  }
}

void SideJudge::CheckTensor(TensorId id, int step, const Recording& inputs) {
  const Tensor& tensor = recording_.tensor(id);
  const std::span<std::byte> buffer = recording_.Buffer(id);
  const uint64_t fingerprint = Fingerprint(buffer.data(), buffer.size());
  TensorState& state = tensors_[id];
  state.corruption.clear();

  if (fingerprint != recording_.fingerprints()[id]) {
    state.corruption = "it changed after it was written; something else wrote to its memory";
  } else if (tensor.origin() == ORIGIN_STATE && step > 0) {
    if (fingerprint != state.carried_fingerprint)
      state.corruption = "it is not what the step before left";
  } else if (tensor.origin() != ORIGIN_COMPUTED) {
    const Values values = recording_.View(id).Read();
    const std::optional<TensorId> original = inputs.Find(KeyOf(tensor));
    if (!original || values != inputs.View(*original).Read())
      state.corruption = "it is not what the server gave";
    state.negligible = std::ranges::all_of(values, [](double value) { return value == 0; });
  }
}

bool SideJudge::TouchesCorruption(const Operation& operation) const {
  const auto corrupted = [&](TensorId id) { return !tensors_[id].corruption.empty(); };
  return std::ranges::any_of(operation.inputs(), corrupted) ||
         std::ranges::any_of(operation.outputs(), corrupted);
}

void SideJudge::Audit(std::vector<Task>& tasks) {
  const Program& program = recording_.program();
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    // The recording no longer shows what such an operation read or wrote.
    if (TouchesCorruption(operation)) {
      assessments_[index] = audit::Unchecked(operation);
      continue;
    }
    tasks.push_back({audit::AuditBytes(program, operation), [this, index] {
                       assessments_[index] = audit::AuditOperation(recording_, index);
                     }});
  }
}

// A bias that starts at zero and only ever gets gradients of pure noise is pure noise too.
void SideJudge::FollowNegligible(const Operation& operation) {
  if (operation.opcode() == WEIGHTED_SUM &&
      std::ranges::all_of(operation.inputs(), [&](TensorId id) { return IsNegligible(id); })) {
    tensors_[operation.outputs(0)].negligible = true;
  }
}

void SideJudge::Conclude(int step, wire::Judgement& judgement) {
  const Program& program = recording_.program();
  const auto add = [&](auto message, auto* list) {
    message.set_side(side_);
    message.set_step(step);
    list->Add(std::move(message));
  };

  for (TensorId id = 0; id < std::ssize(tensors_); ++id) {
    const std::string& corruption = tensors_[id].corruption;
    if (!corruption.empty())
      add(CorruptionOf(recording_, id, corruption), judgement.mutable_findings());
    tensors_[id].carried_fingerprint = recording_.fingerprints()[id];
  }
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    for (const audit::Assessment& assessment : assessments_[index]) {
      add(AuditOf(recording_, index, assessment), judgement.mutable_audits());
      if (assessment.IsFault())
        add(FindingOf(recording_, index, assessment), judgement.mutable_findings());
      tensors_[operation.outputs(assessment.output)].negligible =
          assessment.zero_within_bound && !assessment.IsFault();
    }
    FollowNegligible(operation);
  }
  for (const Carry& carry : program.carries()) tensors_[carry.state()] = tensors_[carry.updated()];
  (*judgement.mutable_losses())[side_] = recording_.View(program.loss()).Read().front();
}

}  // namespace zooparity
