#include "server/workflows/sweep/scoreboard.h"

#include <algorithm>

namespace zooparity {
namespace {

void KeepLeast(int operation, double seconds, std::map<int, double>& least) {
  double& kept = least.emplace(operation, seconds).first->second;
  kept = std::min(kept, seconds);
}

}  // namespace

void Scoreboard::Add(int operation, const v1::Trial& trial) {
  Entry& entry = entries_[{trial.op(), trial.phase(), trial.implementation()}];
  v1::ImplementationScore& score = entry.score;
  score.set_op(trial.op());
  score.set_phase(trial.phase());
  score.set_implementation(trial.implementation());
  score.set_trials(score.trials() + 1);
  if (trial.verdict() == v1::VERDICT_FAIL) score.set_failures(score.failures() + 1);
  if (trial.verdict() != v1::VERDICT_PASS) return;
  score.set_worst_ratio(std::max(score.worst_ratio(), trial.worst_ratio()));
  score.set_worst_relative_error(std::max(score.worst_relative_error(), trial.relative_error()));
  if (trial.stability() == v1::STABILITY_NONDETERMINISTIC)
    score.set_nondeterministic(score.nondeterministic() + 1);
  if (trial.seconds() <= 0) return;
  KeepLeast(operation, trial.seconds(), entry.seconds);
  KeepLeast(operation, trial.seconds(), fastest_);
}

std::vector<v1::ImplementationScore> Scoreboard::Scores() const {
  std::vector<v1::ImplementationScore> scores;
  for (const auto& [key, entry] : entries_) {
    std::vector<double> slowdowns;
    slowdowns.reserve(entry.seconds.size());
    for (const auto& [operation, seconds] : entry.seconds)
      slowdowns.push_back(seconds / fastest_.at(operation));
    std::ranges::sort(slowdowns);
    scores.emplace_back(entry.score)
        .set_slowdown(slowdowns.empty() ? 0 : slowdowns[slowdowns.size() / 2]);
  }
  std::ranges::stable_sort(scores, {}, [](const v1::ImplementationScore& score) {
    return std::tuple(score.op(), score.phase(), score.slowdown());
  });
  return scores;
}

}  // namespace zooparity
