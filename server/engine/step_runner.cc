#include "server/engine/step_runner.h"

#include <algorithm>
#include <future>
#include <numeric>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "server/engine/sides/same_work.h"

namespace zooparity {
namespace {

template <typename Message, typename Predicate>
void EraseIf(google::protobuf::RepeatedPtrField<Message>& messages, const Predicate& predicate) {
  messages.erase(std::remove_if(messages.begin(), messages.end(), predicate), messages.end());
}

template <typename Message, typename Key>
void SortBy(google::protobuf::RepeatedPtrField<Message>& messages, const Key& key) {
  std::stable_sort(messages.pointer_begin(), messages.pointer_end(),
                   [&](const Message* a, const Message* b) { return key(*a) < key(*b); });
}

// Makes the judgements of several rounds into what one round would have given: side after side, and
// only the findings of a side that did not get through.
void ArrangeAsOneRound(const Program& baseline, wire::Judgement& judgement) {
  const std::set<int> completed(judgement.completed().begin(), judgement.completed().end());
  const auto side_of = [](const auto& message) { return message.side(); };
  const auto is_partial = [&](const auto& message) { return !completed.contains(message.side()); };
  EraseIf(*judgement.mutable_audits(), is_partial);
  EraseIf(*judgement.mutable_observations(), is_partial);
  EraseIf(*judgement.mutable_divergences(), is_partial);
  if (!completed.contains(0)) judgement.clear_divergences();
  SortBy(*judgement.mutable_findings(), side_of);
  SortBy(*judgement.mutable_audits(), side_of);
  SortBy(*judgement.mutable_observations(), side_of);

  std::map<TensorKey, size_t> ranks;
  for (const Operation& operation : baseline.operations()) {
    for (const TensorId id : operation.outputs())
      ranks.emplace(KeyOf(baseline.tensors(id)), ranks.size());
  }
  SortBy(*judgement.mutable_divergences(), [&](const v1::Divergence& each) {
    return std::pair(each.side(), ranks.at({each.layer(), each.phase(), each.tensor()}));
  });
}

}  // namespace

absl::StatusOr<StepRunner::Outcome> StepRunner::Run(const wire::JudgeRequest::Judge& asked,
                                                    const std::function<void()>& while_judging) {
  Outcome outcome;
  std::vector<int> running(sides_.size());
  std::iota(running.begin(), running.end(), 0);
  int rounds = 0;
  for (; !running.empty() && outcome.judging.ok(); ++rounds) {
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
  if (rounds > 1) ArrangeAsOneRound(sides_[0]->manifest().program(), outcome.judgement);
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
  for (const v1::Finding& finding : judgement.findings()) reproducers_.CutOut(judge_, finding);
  // A step of one round, which has thousands of audits, is not copied.
  if (outcome.judgement.ByteSizeLong() == 0) {
    outcome.judgement = std::move(judgement);
  } else {
    outcome.judgement.MergeFrom(judgement);
  }
  return absl::OkStatus();
}

}  // namespace zooparity
