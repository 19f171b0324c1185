#ifndef ZOOPARITY_JUDGE_JUDGE_H_
#define ZOOPARITY_JUDGE_JUDGE_H_

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "judge/call_history.h"
#include "judge/gpu_help.h"
#include "judge/side_judge.h"

namespace zooparity {

// Turns the windows of a comparison's sides into audits, findings and divergences. It only reads
// their recordings.
class Judge {
 public:
  // The first side is the baseline.
  Judge(Recording inputs, std::vector<Recording> sides, const audit::Options& options = {});

  // For the first `sides` of the recordings. `gpu` must outlive the judge.
  void UseGpu(gpu_audit::Gpu& gpu, int sides);
  // Why it goes on without the GPU. Each failure is returned once.
  absl::Status TakeGpuFailure() { return gpu_.TakeFailure(); }
  // Does the GPU's part for these windows ahead of JudgeWindows, on one core.
  void Preview(const wire::JudgeRequest::Judge& request);

  const Recording& recording(int side) const { return sides_.at(side).recording(); }

  // Steps come in order, and step 0 starts a run. The first windows of a step come in one request.
  // A repeat gets no divergences.
  wire::Judgement JudgeWindows(const wire::JudgeRequest::Judge& request,
                               const TaskProgress& progress);

 private:
  using Measured = std::map<TensorId, gpu_audit::Measured>;

  void BeginStep(const wire::JudgeRequest::Judge& request);
  const gpu_audit::Preview& PreviewOf(const wire::Window& window,
                                      const wire::JudgeRequest::Judge& request);
  // Adds a divergence for each computed tensor that has now arrived from both `side` and the
  // baseline, and the task that fills it in, unless it is `measured`.
  void Compare(int step, int side, const Measured& measured, wire::Judgement& judgement,
               std::vector<Task>& tasks) const;
  void MarkNoise(v1::Divergence& divergence) const;
  // Adds the tasks that fill in `scores`, one for each tensor that the tolerances look at.
  void Score(int side, const Measured& measured, std::deque<v1::ToleranceScore>& scores,
             std::vector<Task>& tasks) const;
  // Judges the trials of a side's first window, and keeps the faults that lie outside its steps.
  void TakeSummary(const wire::Window& window, const TaskProgress& progress,
                   wire::Judgement& judgement);
  void Conclude(const wire::JudgeRequest::Judge& request, wire::Judgement& judgement);
  void AddModuleFindings(int step, wire::Judgement& judgement) const;

  Recording inputs_;
  std::vector<SideJudge> sides_;
  audit::Options options_;
  GpuHelp gpu_;
  CallHistory calls_;
  // By side: what was found in whole modules. That counts in each of its steps.
  std::map<int, std::vector<v1::Finding>> module_findings_;
  // The requests so far, and the repeats of the current inputs.
  int round_ = 0;
  int run_ = 0;
  // In this step: the sides that have completed it, and the layers that have a wrong operation.
  std::set<int> completed_;
  std::vector<std::string> faulty_layers_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_JUDGE_H_
