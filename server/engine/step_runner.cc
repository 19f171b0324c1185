#include "server/engine/step_runner.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "server/engine/sides/same_work.h"

namespace zooparity {

absl::StatusOr<StepRunner::Outcome> StepRunner::Run(const wire::JudgeRequest::Judge& asked,
                                                    const std::function<void()>& while_judging) {
  Outcome outcome;
  std::vector<int> running(sides_.size());
  std::iota(running.begin(), running.end(), 0);
  while (!running.empty() && outcome.judging.ok()) {
    wire::JudgeRequest request;
    wire::JudgeRequest::Judge& round = *request.mutable_judge() = asked;
    for (const auto& [index, ran] : RunSides(std::exchange(running, {}), asked)) {
      if (absl::IsInvalidArgument(ran)) return ran;
      if (!ran.ok()) outcome.failures.push_back({ran, sides_[index]->TakeFinding()});
      std::optional<wire::Window> window = sides_[index]->LatestWindow();
      if (!window) continue;
      if (window->end() == wire::Window::END_OF_WINDOW) running.push_back(index);
      *window->mutable_companions() = CompanionsOf(sides_, index);
      *round.add_windows() = *std::move(window);
    }
    if (running.empty()) while_judging();
    RETURN_IF_ERROR(JudgeRound(request, outcome));
  }
  return outcome;
}

// The sides take turns, so that each has all the cores or all of its GPU. Those on GPUs go first:
// their results are then copied and previewed, which takes no core, while the others run.
std::map<int, absl::Status> StepRunner::RunSides(const std::vector<int>& running,
                                                 wire::JudgeRequest::Judge preview) {
  std::map<int, absl::Status> on_gpus, others;
  for (const int index : running) (sides_[index]->gpu() ? on_gpus : others).try_emplace(index);
  const int step = preview.step();
  for (auto& [index, ran] : on_gpus) ran = RunSide(index, step);
  const std::future<void> delivered = std::async(std::launch::async, [&] {
    for (auto& [index, ran] : on_gpus) {
      if (ran.ok()) ran = sides_[index]->Deliver();
      if (std::optional<wire::Window> window = sides_[index]->LatestWindow())
        *preview.add_windows() = *std::move(window);
    }
    judge_.Preview(preview);
  });
  for (auto& [index, ran] : others) ran = RunSide(index, step);
  delivered.wait();
  if (!on_gpus.empty()) stopwatch_.Lap("waiting for copies from the GPU");
  others.merge(on_gpus);
  return others;
}

absl::Status StepRunner::RunSide(int index, int step) {
  RunningSide& side = *sides_[index];
  const std::string activity =
      absl::StrCat("step ", step, ": running ", job_.sides[index].spec.text);
  announce_(activity, 0, 0);
  absl::Status ran = side.RunWindow(step, std::bind_front(announce_, activity));
  if (ran.ok() && !side.gpu()) ran = side.Deliver();

  const std::string stage = absl::StrCat("side ", index, ": ");
  const RunningSide::Cost cost = side.cost();
  std::map<std::string, double> parts;
  if (cost.kernel_seconds > 0) parts[stage + "kernels"] = cost.kernel_seconds;
  stopwatch_.Lap(stage + cost.overhead, parts);
  return ran;
}

absl::Status StepRunner::JudgeRound(const wire::JudgeRequest& request, Outcome& outcome) {
  const wire::JudgeRequest::Judge& round = request.judge();
  absl::StatusOr<wire::Reply> reply =
      judge_.Call(request, absl::StrCat("step ", round.step(), ": judging"));
  outcome.judging = reply.status();
  if (!reply.ok()) return absl::OkStatus();
  wire::Judgement& judgement = *reply->mutable_judgement();
  for (const wire::Window& window : round.windows()) {
    if (judgement.has_broken() && judgement.broken().side() == window.side())
      return DamageIn(window.source(), judgement.broken().position());
  }
  if (judgement.gpu_seconds() > 0) stopwatch_.Book("judge: on the GPU", judgement.gpu_seconds());
  stopwatch_.Lap("judge: the rest",
                 {judgement.core_seconds().begin(), judgement.core_seconds().end()});
  // A step of one round, which has thousands of audits, is not copied.
  if (outcome.judgement.ByteSizeLong() == 0) {
    outcome.judgement = std::move(judgement);
  } else {
    outcome.judgement.MergeFrom(judgement);
  }
  return absl::OkStatus();
}

}  // namespace zooparity
