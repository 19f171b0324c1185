#ifndef ZOOPARITY_BACKENDS_JUDGE_JUDGE_H_
#define ZOOPARITY_BACKENDS_JUDGE_JUDGE_H_

#include <vector>

#include "backends/judge/side_judge.h"

namespace zooparity {

// Turns the recordings of one run into audits, findings and divergences. It only reads them.
class Judge {
 public:
  // The first side is the baseline.
  Judge(Recording inputs, std::vector<Recording> sides, bool mxnet_error);

  // `sides` are those that completed the step. Steps come in order, from 0.
  wire::Judgement JudgeStep(int step, const std::vector<int>& sides, const TaskProgress& progress);

 private:
  // Adds a divergence for each computed tensor that `side` shares with the baseline, and the task
  // that fills it in.
  void Compare(int step, int side, wire::Judgement& judgement, std::vector<Task>& tasks) const;
  void MarkNoise(v1::Divergence& divergence) const;
  Values Logits(int side) const;

  Recording inputs_;
  std::vector<SideJudge> sides_;
  bool mxnet_error_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_JUDGE_JUDGE_H_
