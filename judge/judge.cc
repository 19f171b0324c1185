#include "judge/judge.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "core/recording/naming.h"
#include "judge/executors/cpu/distance.h"
#include "judge/findings/results.h"
#include "judge/trace_scan.h"

namespace zooparity {

namespace {

constexpr const char* kReading = "judge: reading traces";
constexpr const char* kComparing = "judge: divergences";

audit::Recorded Unscaled(const Recording& recording, TensorId id) {
  if (!recording.tensor(id).has_scale()) return {recording, id};
  return {Nchw(ShapeOf(recording.tensor(id))), recording.ReadUnscaled(id)};
}

v1::ToleranceScore WorstOf(const std::deque<v1::ToleranceScore>& scores) {
  const auto worse = [](double a, double b) { return std::isnan(b) || b > a ? b : a; };
  v1::ToleranceScore worst;
  for (const v1::ToleranceScore& score : scores) {
    worst.set_mxnet(worse(worst.mxnet(), score.mxnet()));
    worst.set_torch_testing(worse(worst.torch_testing(), score.torch_testing()));
  }
  return worst;
}

}  // namespace

Judge::Judge(Recording inputs, std::vector<Recording> sides, const audit::Options& options)
    : inputs_(std::move(inputs)), options_(options) {
  for (int side = 0; side < std::ssize(sides); ++side)
    sides_.emplace_back(side, std::move(sides[side]));
}

void Judge::UseGpu(gpu_audit::Gpu& gpu, int sides) {
  std::vector<const Recording*> recordings(sides);
  for (int side = 0; side < sides; ++side) recordings[side] = &recording(side);
  gpu_.Start(gpu, recordings, options_.in_full);
}

void Judge::Preview(const wire::JudgeRequest::Judge& request) {
  for (const int side : request.sides()) PreviewOf(side, request);
}

const gpu_audit::Preview& Judge::PreviewOf(int side, const wire::JudgeRequest::Judge& request) {
  static const gpu_audit::Preview* const nothing = new gpu_audit::Preview;
  if (request.cut_short().contains(side)) return *nothing;
  return gpu_.PreviewOf(side, !request.repeat() || !sides_[side].RepeatsOriginal(request.step()));
}

void Judge::OpenTraces(const wire::JudgeRequest::Judge& request, const TaskProgress& progress,
                       wire::Judgement& judgement) {
  for (const int side : request.sides()) {
    if (!request.traced().contains(side)) continue;
    const Manifest& step = request.traced().at(side);
    std::vector<wire::Checksum> checksums;
    std::ranges::copy_if(request.checksums(), std::back_inserter(checksums),
                         [side](const wire::Checksum& each) { return each.side() == side; });
    TraceScan scan = ScanTrace(recording(side).At(step), checksums, progress);
    if (scan.broken) {
      *judgement.mutable_broken() = *scan.broken;
      return;
    }
    (*judgement.mutable_core_seconds())[std::string(kReading)] += scan.core_seconds;
    sides_[side].Open(step, std::move(scan.scans));
  }
}

wire::Judgement Judge::JudgeStep(const wire::JudgeRequest::Judge& request,
                                 const TaskProgress& progress) {
  std::set<int> sides(request.sides().begin(), request.sides().end());
  const bool has_baseline = sides.contains(0);
  for (const auto& [side, operations] : request.cut_short()) sides.insert(side);
  if (request.step() == 0 && !request.repeat())
    std::ranges::for_each(sides_, &SideJudge::ForgetOriginals);

  wire::Judgement judgement;
  const TaskProgress is_alive = [&](int64_t /*done*/, int64_t /*total*/) { progress(0, 0); };
  OpenTraces(request, is_alive, judgement);
  if (judgement.has_broken()) return judgement;

  const auto began = std::chrono::steady_clock::now();
  Preview(request);
  // By side, for those that get divergences.
  std::map<int, Measured> measured;
  for (const int side : request.sides()) {
    if (side != 0 && has_baseline && !request.repeat()) measured[side] = gpu_.Measure(side);
  }
  const std::chrono::duration<double> on_gpu = std::chrono::steady_clock::now() - began;

  std::vector<Task> checks;
  for (const int side : sides)
    sides_[side].CheckIntegrity(request, inputs_, PreviewOf(side, request), checks);
  std::map<std::string, double> seconds = RunTasks(std::move(checks), is_alive);

  std::map<int, std::deque<v1::ToleranceScore>> scores;
  std::vector<Task> tasks;
  for (const int side : sides) {
    sides_[side].Audit(options_, PreviewOf(side, request), tasks);
    if (!measured.contains(side)) continue;
    Compare(request.step(), side, measured[side], judgement, tasks);
    if (recording(0).program().has_logits() && recording(side).program().has_logits())
      Score(side, measured[side], scores[side], tasks);
  }
  if (gpu_.is_running()) judgement.set_gpu_seconds(on_gpu.count());
  gpu_.EndStep();
  seconds.merge(RunTasks(std::move(tasks), progress));
  judgement.mutable_core_seconds()->insert(seconds.begin(), seconds.end());
  for (const auto& [side, each] : scores)
    (*judgement.mutable_tolerance_scores())[side] = WorstOf(each);

  for (const int side : sides) sides_[side].Conclude(judgement);
  for (const int side : request.sides()) {
    if (request.wants_predictions()) AddPredictions(side, recording(side), judgement);
    if (request.wants_outputs()) AddOutputs(side, recording(side), judgement);
  }
  for (v1::Divergence& divergence : *judgement.mutable_divergences()) MarkNoise(divergence);
  return judgement;
}

void Judge::Compare(int step, int side, const Measured& measured, wire::Judgement& judgement,
                    std::vector<Task>& tasks) const {
  const Recording &baseline = sides_[0].recording(), &other = sides_[side].recording();
  for (const Operation& operation : baseline.program().operations()) {
    for (const TensorId id : operation.outputs()) {
      const Tensor& tensor = baseline.tensor(id);
      const std::optional<TensorId> match = other.Counterpart(tensor);
      if (!match) continue;
      v1::Divergence& divergence = *judgement.add_divergences();
      divergence.set_side(side);
      divergence.set_step(step);
      divergence.set_op(operation.family());
      NameTensor(tensor, divergence);
      if (measured.contains(id)) {
        divergence.MergeFrom(measured.at(id).divergence);
        continue;
      }

      const Shape shape = ShapeOf(tensor);
      const DataType narrower =
          std::ranges::min(tensor.type(), other.tensor(*match).type(), {}, SizeOf);
      const auto measure = [&divergence, &baseline, &other, id, other_id = *match, shape,
                            narrower] {
        divergence.MergeFrom(audit::MeasureDistance(Unscaled(baseline, id),
                                                    Unscaled(other, other_id), shape, narrower));
      };
      tasks.push_back({0, measure, kComparing});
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

void Judge::Score(int side, const Measured& measured, std::deque<v1::ToleranceScore>& scores,
                  std::vector<Task>& tasks) const {
  const Recording &baseline = recording(0), &other = recording(side);
  for (TensorId id = 0; id < baseline.program().tensors_size(); ++id) {
    const Tensor& tensor = baseline.tensor(id);
    const bool is_logits = id == baseline.program().logits();
    if (!is_logits && (tensor.phase() != v1::PHASE_BACKWARD_WEIGHTS || tensor.has_base())) continue;
    const std::optional<TensorId> match =
        is_logits ? other.program().logits() : other.Find(KeyOf(tensor));
    if (!match || ShapeOf(other.tensor(*match)) != ShapeOf(tensor)) continue;
    if (!is_logits && measured.contains(id)) {
      scores.emplace_back().set_torch_testing(measured.at(id).torch_testing);
      continue;
    }
    const auto measure = [&score = scores.emplace_back(), &baseline, &other, id, other_id = *match,
                          is_logits] {
      const audit::Recorded cpu = Unscaled(baseline, id), gpu = Unscaled(other, other_id);
      // The two rules take opposite sides for the expected one.
      if (is_logits) score.set_mxnet(audit::kMxnetTestTraining.Share(cpu, gpu));
      score.set_torch_testing(audit::kTorchTesting.Share(gpu, cpu));
    };
    tasks.push_back({0, measure, kComparing});
  }
}

}  // namespace zooparity
