#ifndef ZOOPARITY_SERVER_ENGINE_SIDES_TRACED_SIDE_H_
#define ZOOPARITY_SERVER_ENGINE_SIDES_TRACED_SIDE_H_

#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/engine/sides/side.h"

namespace zooparity {

// A side whose steps have run already, and lie in a trace. Each is one window.
class TracedSide final : public RunningSide {
 public:
  // `job` must outlive it.
  TracedSide(const Job& job, int index);

  absl::Status Start() override;
  absl::Status RunWindow(int step, const OnProgress& on_progress) override;
  absl::Status Restart(const Inputs& inputs) override;
  void Finish() override;

  std::optional<wire::Window> LatestWindow() const override { return window_; }
  Cost cost() const override { return {0, "reading its trace"}; }
  bool is_alive() const override { return is_alive_; }
  std::optional<v1::Finding> TakeFinding() override { return std::exchange(death_, std::nullopt); }

  const Manifest& manifest() const override { return manifest_; }
  int fd() const override { return trace_.file().descriptor(); }

  const TraceSummary& summary() const override { return trace_.summary(); }
  absl::StatusOr<std::optional<Program>> ProgramOf(int step) const override;
  absl::StatusOr<std::optional<Recording>> GivenIn(int run, int step,
                                                   const Inputs& inputs) const override;
  v1::Side Describe() const override;

 private:
  absl::StatusOr<Trace::Step> Load(int run, int step) const;
  wire::Window WindowOf(Trace::Step step);

  const Job::Side& planned_;
  const Trace& trace_;
  const int index_;
  // Only a judge that ran beside this one may have passed operations ahead of it.
  const bool takes_passes_;
  // "side 1 (torch:cuda)".
  const std::string label_;

  int run_ = -1;
  int step_ = 0;
  Manifest manifest_;
  std::optional<wire::Window> window_;
  bool is_alive_ = true;
  std::optional<v1::Finding> death_;
  // What the judge has been given in earlier windows.
  bool has_sent_summary_ = false;
  std::set<int64_t> sent_buffers_;
  std::vector<double> step_seconds_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_SIDES_TRACED_SIDE_H_
