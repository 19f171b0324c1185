#include "backends/judge/judge.h"

#include <algorithm>
#include <utility>

#include "backends/audit/distance.h"
#include "backends/judge/findings.h"

namespace zooparity {

Judge::Judge(Recording inputs, std::vector<Recording> sides, bool mxnet_error)
    : inputs_(std::move(inputs)), mxnet_error_(mxnet_error) {
  for (int side = 0; side < std::ssize(sides); ++side)
    sides_.emplace_back(side, std::move(sides[side]));
}

wire::Judgement Judge::JudgeStep(int step, const std::vector<int>& sides,
                                 const TaskProgress& progress) {
  std::vector<Task> checks;
  for (const int side : sides) sides_[side].CheckIntegrity(step, inputs_, checks);
  RunTasks(std::move(checks), [&](int64_t /*done*/, int64_t /*total*/) { progress(0, 0); });

  wire::Judgement judgement;
  const bool has_baseline = std::ranges::count(sides, 0) > 0;
  std::vector<Task> tasks;
  for (const int side : sides) {
    sides_[side].Audit(tasks);
    if (side == 0 || !has_baseline) continue;
    Compare(step, side, judgement, tasks);
    if (mxnet_error_ && step == 0) {
      (*judgement.mutable_mxnet_errors())[side] = audit::MxnetError(Logits(0), Logits(side));
    }
  }
  RunTasks(std::move(tasks), progress);

  for (const int side : sides) sides_[side].Conclude(step, judgement);
  for (v1::Divergence& divergence : *judgement.mutable_divergences()) MarkNoise(divergence);
  return judgement;
}

void Judge::Compare(int step, int side, wire::Judgement& judgement,
                    std::vector<Task>& tasks) const {
  const Recording &baseline = sides_[0].recording(), &other = sides_[side].recording();
  for (const Operation& operation : baseline.program().operations()) {
    for (const TensorId id : operation.outputs()) {
      const Tensor& tensor = baseline.tensor(id);
      const std::optional<TensorId> match = other.Find(KeyOf(tensor));
      if (!match) continue;
      v1::Divergence& divergence = *judgement.add_divergences();
      divergence.set_side(side);
      divergence.set_step(step);
      divergence.set_op(operation.family());
      NameTensor(tensor, divergence);

      const Shape shape = ShapeOf(tensor);
      const DataType narrower =
          std::ranges::min(tensor.type(), other.tensor(*match).type(), {}, SizeOf);
      tasks.push_back({2 * ElementCount(shape) * int64_t{sizeof(double)},
                       [&divergence, &baseline, &other, id, other_id = *match, shape, narrower] {
                         divergence.MergeFrom(audit::MeasureDistance(baseline.View(id).Read(),
                                                                     other.View(other_id).Read(),
                                                                     shape, narrower));
                       }});
    }
  }
}

void Judge::MarkNoise(v1::Divergence& divergence) const {
  const TensorKey key = {divergence.layer(), divergence.phase(), divergence.tensor()};
  const auto negligible = [&](const SideJudge& side) {
    return side.IsNegligible(side.recording().Find(key).value());
  };
  divergence.set_noise(divergence.max_abs() > 0 && negligible(sides_[0]) &&
                       negligible(sides_[divergence.side()]));
}

Values Judge::Logits(int side) const {
  const Recording& recording = sides_[side].recording();
  return recording.View(recording.program().logits()).Read();
}

}  // namespace zooparity
