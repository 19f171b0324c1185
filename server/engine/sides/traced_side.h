#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_TRACED_SIDE_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_TRACED_SIDE_H_

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/engine/sides/side.h"

namespace zooparity {

// A side whose steps have run already, and lie in a trace. Each step 0 takes the next of its runs;
// once they are used up, it takes no part.
class TracedSide final : public RunningSide {
 public:
  // `job` and `report` must outlive it. `Gap` reads what has been booked in the report.
  TracedSide(const Job& job, int index, const v1::Report& report);

  absl::Status Start() override;
  absl::Status Prepare(const Inputs& inputs) override;
  absl::Status RunStep(int step, const OnProgress& on_progress) override;
  absl::Status Restart(const Inputs& inputs) override;
  void Finish() override;

  bool is_alive() const override { return is_alive_; }
  std::optional<v1::Finding> TakeFinding() override { return std::exchange(death_, std::nullopt); }

  void Enter(wire::JudgeRequest::Judge& request) const override;
  void AddFaults(wire::Judgement& judgement) const override;

  const Manifest& manifest() const override { return step_.manifest; }
  int fd() const override { return trace_.file().descriptor(); }
  v1::Side Describe() const override;
  absl::Status Gap() const override;

 private:
  // The index that a side of the trace's own comparison has now, if it takes part.
  std::optional<int> SideThatWas(int index) const;
  // Whether it sets this side against one that does not take part, and so shows no fault here.
  bool LacksItsOtherSide(const v1::Finding& finding) const;
  v1::Finding Stamped(v1::Finding finding) const;

  const Job& job_;
  const v1::Report& report_;
  const Trace& trace_;
  const Trace::Step* const first_step_;
  const int index_;
  const std::string name_;
  // "side 1 (torch:cuda)".
  const std::string label_;

  int run_ = -1;
  int step_number_ = 0;
  Trace::Step step_;
  // It completed `step_`.
  bool takes_part_ = false;
  bool is_alive_ = true;
  std::optional<v1::Finding> death_;
  std::set<int64_t> seen_buffers_;
  // Those that `step_` is the first to use.
  std::vector<int64_t> fresh_buffers_;
  std::vector<double> step_seconds_;
  std::vector<v1::Rerun> other_work_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_TRACED_SIDE_H_
