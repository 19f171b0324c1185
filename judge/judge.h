#ifndef ZOOPARITY_JUDGE_JUDGE_H_
#define ZOOPARITY_JUDGE_JUDGE_H_

#include <deque>
#include <map>
#include <vector>

#include "judge/gpu_help.h"
#include "judge/side_judge.h"

namespace zooparity {

// Turns the recordings of one run into audits, findings and divergences. It only reads them.
class Judge {
 public:
  // The first side is the baseline.
  Judge(Recording inputs, std::vector<Recording> sides, const audit::Options& options = {});

  // For the first `sides` of the recordings. `gpu` must outlive the judge.
  void UseGpu(gpu_audit::Gpu& gpu, int sides);
  // Why it goes on without the GPU. It is given once.
  absl::Status TakeGpuFailure() { return gpu_.TakeFailure(); }
  // Does the GPU's part for these sides ahead of JudgeStep, on one core.
  void Preview(const wire::JudgeRequest::Judge& request);

  const Recording& recording(int side) const { return sides_.at(side).recording(); }

  // Steps come in order, and step 0 starts a run. A repeat gets no divergences.
  wire::Judgement JudgeStep(const wire::JudgeRequest::Judge& request, const TaskProgress& progress);

 private:
  using Measured = std::map<TensorId, gpu_audit::Measured>;

  void OpenTraces(const wire::JudgeRequest::Judge& request, const TaskProgress& progress,
                  wire::Judgement& judgement);
  const gpu_audit::Preview& PreviewOf(int side, const wire::JudgeRequest::Judge& request);
  // Adds a divergence for each computed tensor that `side` shares with the baseline, and the task
  // that fills it in, unless it is `measured`.
  void Compare(int step, int side, const Measured& measured, wire::Judgement& judgement,
               std::vector<Task>& tasks) const;
  void MarkNoise(v1::Divergence& divergence) const;
  // Adds the tasks that fill in `scores`, one for each tensor that the tolerances look at.
  void Score(int side, const Measured& measured, std::deque<v1::ToleranceScore>& scores,
             std::vector<Task>& tasks) const;

  Recording inputs_;
  std::vector<SideJudge> sides_;
  audit::Options options_;
  GpuHelp gpu_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_JUDGE_H_
