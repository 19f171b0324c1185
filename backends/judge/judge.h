#ifndef ZOOPARITY_BACKENDS_JUDGE_JUDGE_H_
#define ZOOPARITY_BACKENDS_JUDGE_JUDGE_H_

#include <deque>
#include <vector>

#include "backends/judge/side_judge.h"

namespace zooparity {

// Turns the recordings of one run into audits, findings and divergences. It only reads them.
class Judge {
 public:
  // The first side is the baseline.
  Judge(Recording inputs, std::vector<Recording> sides);

  const Recording& recording(int side) const { return sides_.at(side).recording(); }

  // Steps come in order, and step 0 starts a run. A repeat gets no divergences.
  wire::Judgement JudgeStep(const wire::JudgeRequest::Judge& request, const TaskProgress& progress);

 private:
  // Adds a divergence for each computed tensor that `side` shares with the baseline, and the task
  // that fills it in.
  void Compare(int step, int side, wire::Judgement& judgement, std::vector<Task>& tasks) const;
  void MarkNoise(v1::Divergence& divergence) const;
  // Adds the tasks that fill in `scores`, one for each tensor that the tolerances look at.
  void Score(int side, std::deque<v1::ToleranceScore>& scores, std::vector<Task>& tasks) const;

  Recording inputs_;
  std::vector<SideJudge> sides_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_JUDGE_JUDGE_H_
