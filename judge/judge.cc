#include "judge/judge.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "core/recording/faults.h"
#include "core/recording/naming.h"
#include "judge/executors/cpu/distance.h"
#include "judge/findings/results.h"
#include "judge/trials.h"

namespace zooparity {

namespace {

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

bool EndsStep(const wire::JudgeRequest::Judge& request) {
  return std::ranges::count(request.windows(), wire::Window::END_OF_WINDOW, &wire::Window::end) ==
         0;
}

void RunAndBook(std::vector<Task> tasks, const TaskProgress& progress, wire::Judgement& judgement) {
  for (const auto& [activity, seconds] : RunTasks(std::move(tasks), progress))
    (*judgement.mutable_core_seconds())[activity] += seconds;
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
  for (const wire::Window& window : request.windows()) PreviewOf(window, request);
}

// A GPU looks at a whole step at once.
const gpu_audit::Preview& Judge::PreviewOf(const wire::Window& window,
                                           const wire::JudgeRequest::Judge& request) {
  static const gpu_audit::Preview* const nothing = new gpu_audit::Preview;
  if (window.first_operation() > 0 || window.end() != wire::Window::END_OF_STEP) return *nothing;
  return gpu_.PreviewOf(
      window.side(), !request.repeat() || !sides_[window.side()].RepeatsOriginal(request.step()));
}

void Judge::BeginStep(const wire::JudgeRequest::Judge& request) {
  if (request.step() == 0 && request.repeat()) ++run_;
  if (request.step() == 0 && !request.repeat()) {
    std::ranges::for_each(sides_, &SideJudge::ForgetOriginals);
    calls_ = {};
    run_ = 0;
  }
  for (SideJudge& side : sides_) side.BeginStep(request.step());
  completed_.clear();
  faulty_layers_.clear();
}

wire::Judgement Judge::JudgeWindows(const wire::JudgeRequest::Judge& request,
                                    const TaskProgress& progress) {
  const auto& windows = request.windows();
  if (windows.empty() || windows[0].first_operation() == 0) BeginStep(request);
  ++round_;
  for (const wire::Window& window : windows) sides_.at(window.side()).Open(window, round_);

  const auto began = std::chrono::steady_clock::now();
  Preview(request);
  // By side, for those that get divergences.
  std::map<int, Measured> measured;
  for (int side = 1; side < std::ssize(sides_) && !request.repeat(); ++side) {
    if (completed_.contains(side) || std::ranges::count(windows, side, &wire::Window::side) > 0)
      measured[side] = gpu_.Measure(side);
  }
  std::chrono::duration<double> on_gpu = std::chrono::steady_clock::now() - began;

  wire::Judgement judgement;
  judgement.set_step(request.step());
  const TaskProgress is_alive = [&](int64_t /*done*/, int64_t /*total*/) { progress(0, 0); };
  std::vector<Task> scans, checks, tasks;
  for (const wire::Window& window : windows)
    sides_[window.side()].ReadTensors(PreviewOf(window, request), scans);
  RunAndBook(std::move(scans), is_alive, judgement);
  for (const wire::Window& window : windows) {
    if (const std::optional<wire::Checksum> broken = sides_[window.side()].FindBrokenChecksum()) {
      *judgement.mutable_broken() = *broken;
      return judgement;
    }
    if (window.has_summary()) TakeSummary(window, is_alive, judgement);
    if (window.end() == wire::Window::END_OF_STEP) completed_.insert(window.side());
    sides_[window.side()].CheckIntegrity(inputs_, checks);
  }
  RunAndBook(std::move(checks), is_alive, judgement);

  const auto uploading = std::chrono::steady_clock::now();
  for (const wire::Window& window : windows) {
    SideJudge& side = sides_[window.side()];
    side.Audit(options_,
               gpu_.TakesUploads(window.side()) ? gpu_.Pass(side.Unaudited())
                                                : PreviewOf(window, request).passes,
               tasks);
  }
  on_gpu += std::chrono::steady_clock::now() - uploading;
  std::map<int, std::deque<v1::ToleranceScore>> scores;
  for (const auto& [side, on_its_gpu] : measured) {
    Compare(request.step(), side, on_its_gpu, judgement, tasks);
    const auto has_logits = [&](int each) {
      return completed_.contains(each) && recording(each).program().has_logits();
    };
    if (EndsStep(request) && has_logits(0) && has_logits(side))
      Score(side, on_its_gpu, scores[side], tasks);
  }
  if (gpu_.is_running()) judgement.set_gpu_seconds(on_gpu.count());
  gpu_.EndStep();
  RunAndBook(std::move(tasks), progress, judgement);
  for (const auto& [side, each] : scores)
    (*judgement.mutable_tolerance_scores())[side] = WorstOf(each);
  Conclude(request, judgement);
  return judgement;
}

void Judge::TakeSummary(const wire::Window& window, const TaskProgress& progress,
                        wire::Judgement& judgement) {
  const int side = window.side();
  TrialOutcomes outcomes = JudgeTrials(window.summary(), recording(side).bytes(), progress);
  std::ranges::remove_copy_if(window.summary().faults(), std::back_inserter(outcomes.findings),
                              IsDeath);
  outcomes.conclusion.set_side(side);
  for (const v1::Finding& finding : outcomes.findings) {
    if (!finding.has_other_side() || window.companions().contains(finding.other_side())) {
      module_findings_[side].push_back(Attributed(finding, side, 0, window.companions()));
      continue;
    }
    v1::Rerun& rerun = *outcomes.conclusion.add_reruns();
    rerun.set_layer(finding.layer());
    rerun.set_reason("it differed from a side whose trace is not here");
  }
  *judgement.add_conclusions() = std::move(outcomes.conclusion);
}

void Judge::Conclude(const wire::JudgeRequest::Judge& request, wire::Judgement& judgement) {
  for (const wire::Window& window : request.windows()) {
    sides_[window.side()].Conclude(judgement);
    calls_.Add(window.side(), window.observed().calls());
  }
  for (v1::Divergence& divergence : *judgement.mutable_divergences()) MarkNoise(divergence);
  for (const int side : judgement.completed()) {
    if (request.wants_predictions()) AddPredictions(side, recording(side), judgement);
    if (request.wants_outputs()) AddOutputs(side, recording(side), judgement);
  }
  for (const v1::Finding& finding : judgement.findings()) {
    if (finding.has_operation()) faulty_layers_.push_back(finding.layer());
  }
  if (!EndsStep(request)) return;
  AddModuleFindings(request.step(), judgement);
  calls_.EndStep(run_, request.step(), completed_, judgement);
}

// A wrong operation in a module explains why its sides differ, and is surer of which to blame.
void Judge::AddModuleFindings(int step, wire::Judgement& judgement) const {
  for (const auto& [side, findings] : module_findings_) {
    for (const v1::Finding& finding : findings) {
      const auto is_inside = [&](const std::string& layer) {
        return LiesIn(layer, finding.layer());
      };
      if (completed_.contains(side) && std::ranges::none_of(faulty_layers_, is_inside))
        (*judgement.add_findings() = finding).set_step(step);
    }
  }
}

void Judge::Compare(int step, int side, const Measured& measured, wire::Judgement& judgement,
                    std::vector<Task>& tasks) const {
  const Recording &baseline = sides_[0].recording(), &other = sides_[side].recording();
  for (const Operation& operation : baseline.program().operations()) {
    for (const TensorId id : operation.outputs()) {
      const Tensor& tensor = baseline.tensor(id);
      const std::optional<TensorId> match = other.Counterpart(tensor);
      if (!match) continue;
      const auto [earlier, later] =
          std::minmax({sides_[0].ArrivalOf(id), sides_[side].ArrivalOf(*match)});
      if (earlier == 0 || later != round_) continue;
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
