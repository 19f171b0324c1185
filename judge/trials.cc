#include "judge/trials.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "judge/trial_differences.h"

namespace zooparity {
namespace {

using Differences = std::vector<TrialDifference>;
using Share = std::optional<double> TrialDifference::*;

// The layer that holds all others.
constexpr const char* kWholeModel = "(model)";
constexpr const char* kNoEvidence = "nothing shows which side is right";

v1::Unrecorded JudgeUnrecorded(const UnrecordedTrial& trial, const Differences& differences) {
  v1::Unrecorded outcome;
  outcome.set_likeness(v1::LIKENESS_DIFFERENT);
  outcome.set_relative_l2(1);
  // By phase: the norms of the difference and of the spread.
  std::map<v1::Phase, std::pair<double, double>> phases;
  double apart = 0, size = 0;
  for (const TrialDifference& each : differences) {
    if (each.a == nullptr || each.b == nullptr || each.has_two_shapes ||
        each.a->type() != each.b->type())
      return outcome;
    auto& [phase_apart, phase_spread] = phases[each.a->phase()];
    phase_apart = std::hypot(phase_apart, each.apart);
    phase_spread = std::hypot(phase_spread, each.spread);
    apart = std::hypot(apart, each.apart);
    size = std::hypot(size, each.size_a);
  }
  if (differences.empty() && !trial.same_bits()) return outcome;
  outcome.set_relative_l2(apart / (size > 0 ? size : 1));
  const auto is_within = [](const auto& phase) {
    return phase.second.first <= kTrialMargin * phase.second.second;
  };
  if (apart == 0) {
    outcome.set_likeness(v1::LIKENESS_SAME_BITS);
  } else if (std::ranges::all_of(phases, is_within)) {
    outcome.set_likeness(v1::LIKENESS_WITHIN_ROUNDING);
  }
  return outcome;
}

bool IsGradient(const TrialDifference& difference) {
  const v1::Phase phase = difference.either().phase();
  return phase == v1::PHASE_BACKWARD_DATA || phase == v1::PHASE_BACKWARD_WEIGHTS;
}

const TrialDifference* FirstBeyond(const Differences& differences, Share share) {
  const auto found = std::ranges::find_if(
      differences, [&](const TrialDifference& each) { return !((each.*share).value_or(0) <= 1); });
  return found == differences.end() ? nullptr : &*found;
}

// Agreement shows something only in an output that is no noise. Without outputs a gradient will do,
// and without those an incidental result.
bool HasTellingResult(const Differences& differences, Share share) {
  const auto rank = [](const TrialDifference& each) {
    return std::pair(each.either().is_incidental(), each.either().phase() != v1::PHASE_FORWARD);
  };
  if (differences.empty()) return false;
  const auto best = rank(*std::ranges::min_element(differences, {}, rank));
  return std::ranges::any_of(differences, [&](const TrialDifference& each) {
    return rank(each) == best && (each.*share).has_value();
  });
}

struct Blame {
  // Null if nothing shows which of the two runs is wrong.
  const TrialRun* culprit;
  const char* evidence;
};

// If the first result that differs is a gradient, the outputs agree, and so their slope can settle
// which gradients are right.
Blame FindCulprit(const ModuleTrial& trial, const Differences& differences,
                  const TrialDifference& first) {
  // One side ran both, and the first is then the user's own code.
  if (trial.baseline().side_index() == trial.side().side_index())
    return {&trial.side(), "compiling has changed what it computes"};
  if (IsGradient(first) && trial.has_finite_difference()) {
    const ModuleTrial::FiniteDifference& measured = trial.finite_difference();
    double error_a = (measured.loss_behind() - measured.loss_ahead()) / (2 * measured.step());
    double error_b = error_a;
    for (const TrialDifference& each : differences) {
      if (!IsGradient(each)) continue;
      error_a += each.a_along_difference;
      error_b += each.b_along_difference;
    }
    constexpr const char* kSlope = "finite differences of the forward pass bear the other side out";
    if (kTrialMargin * std::abs(error_b) < std::abs(error_a)) return {&trial.baseline(), kSlope};
    if (kTrialMargin * std::abs(error_a) < std::abs(error_b)) return {&trial.side(), kSlope};
  }
  // An infinity proves nothing, since it may be meant, as in a mask.
  if (first.a_has_nan != first.b_has_nan)
    return {first.a_has_nan ? &trial.baseline() : &trial.side(), "only this side has NaN in it"};
  return {nullptr, kNoEvidence};
}

struct ModuleOutcome {
  v1::Rerun rerun;
  // If the sides differ: the finding, and the run in whose trace it belongs.
  v1::Finding finding;
  const TrialRun* owner = nullptr;
};

ModuleOutcome Undecided(const std::string& reason) {
  ModuleOutcome outcome;
  outcome.rerun.set_reason(Printable(reason));
  return outcome;
}

ModuleOutcome Different(const ModuleTrial& trial, const Differences& differences,
                        const TrialDifference& first) {
  ModuleOutcome outcome;
  outcome.rerun.set_likeness(v1::LIKENESS_DIFFERENT);
  v1::Finding& finding = outcome.finding;
  finding.set_kind(v1::FINDING_KIND_WRONG);
  finding.set_layer(Printable(trial.layer()));
  finding.set_op("module");
  finding.set_phase(first.either().phase());
  finding.set_tensor(Printable(first.either().name()) + (IsGradient(first) ? "_gradient" : ""));

  Blame blame{nullptr, kNoEvidence};
  std::string what;
  if (first.has_two_shapes) {
    what = absl::StrCat("has the shapes (", absl::StrJoin(first.a->shape(), ", "), ") and (",
                        absl::StrJoin(first.b->shape(), ", "), ")");
  } else {
    blame = FindCulprit(trial, differences, first);
    finding.set_relative_error(first.apart / std::max(first.size_a, first.size_b));
    outcome.rerun.set_ratio(first.share.value_or(0));
    what = absl::StrFormat("differs by %.2g, %.3g times what rounding explains",
                           finding.relative_error(), outcome.rerun.ratio());
  }
  const TrialRun &baseline = trial.baseline(), &side = trial.side();
  std::string where = absl::StrCat("on ", baseline.side(), " and ", side.side());
  if (blame.culprit == nullptr) {
    finding.set_other_side(baseline.side_index());
  } else {
    where = (baseline.side_index() == side.side_index() ? "as " : "as on ") +
            (blame.culprit == &baseline ? side : baseline).side();
  }
  finding.set_detail(Printable(absl::StrCat("run alone from the same inputs ", where, ", its ",
                                            finding.tensor(), " ", what, "; ", blame.evidence)));
  outcome.owner = blame.culprit == nullptr ? &side : blame.culprit;
  return outcome;
}

ModuleOutcome JudgeModule(const ModuleTrial& trial, const Differences& differences) {
  if (!trial.failure().empty()) return Undecided(trial.failure());
  if (!trial.baseline().has_draws() || !trial.side().has_draws() ||
      trial.baseline().draws() != trial.side().draws())
    return Undecided("the sides draw other random numbers in it");

  // The measured spreads can only allow more, but may also turn a result into noise. So they count
  // only if the sides do not agree without them.
  Share share = &TrialDifference::plain_share;
  if (FirstBeyond(differences, share) != nullptr) share = &TrialDifference::share;
  if (const TrialDifference* const first = FirstBeyond(differences, share)) {
    if (trial.is_ambiguous())
      return Undecided("a decomposition in it has more than one right result");
    if (!first->has_two_shapes && first->either().spread() == 0)
      return Undecided("the sides differ in it, and it was not run on perturbed inputs");
    return Different(trial, differences, *first);
  }
  if (!HasTellingResult(differences, share))
    return Undecided("it has no output that stands out from rounding");
  if (trial.in_eval())
    return Undecided("it agrees in eval mode, but in training the sides draw other random numbers");
  ModuleOutcome outcome;
  outcome.rerun.set_likeness(v1::LIKENESS_WITHIN_ROUNDING);
  for (const TrialDifference& each : differences)
    outcome.rerun.set_ratio(std::max(outcome.rerun.ratio(), (each.*share).value_or(0)));
  return outcome;
}

}  // namespace

bool LiesIn(const std::string& layer, const std::string& module) {
  return module == kWholeModel || (layer + ".").starts_with(module + ".");
}

TrialOutcomes JudgeTrials(const TraceSummary& summary, std::span<const std::byte> recording,
                          const TaskProgress& progress) {
  std::vector<Task> tasks;
  const UnrecordedTrial& unrecorded = summary.unrecorded_trial();
  Differences of_step;
  MeasureDifferences(unrecorded.unrecorded(), unrecorded.recorded(), unrecorded.perturbation(),
                     /*wants_shares=*/false, recording, of_step, tasks);
  std::vector<Differences> of_modules(summary.module_trials_size());
  for (int index = 0; index < summary.module_trials_size(); ++index) {
    const ModuleTrial& trial = summary.module_trials(index);
    MeasureDifferences(trial.baseline(), trial.side(), trial.perturbation(), /*wants_shares=*/true,
                       recording, of_modules[index], tasks);
  }
  RunTasks(std::move(tasks), progress);

  TrialOutcomes outcomes;
  if (summary.has_unrecorded_trial())
    *outcomes.conclusion.mutable_unrecorded() = JudgeUnrecorded(unrecorded, of_step);
  // By the side that was set against the baseline: the modules in which the two differ.
  std::map<int, std::vector<std::string>> differing;
  for (int index = 0; index < summary.module_trials_size(); ++index) {
    const ModuleTrial& trial = summary.module_trials(index);
    std::vector<std::string>& known = differing[trial.side().side_index()];
    // A module inside this one has already shown why the sides differ.
    if (std::ranges::any_of(known,
                            [&](const std::string& inner) { return LiesIn(inner, trial.layer()); }))
      continue;
    ModuleOutcome outcome = JudgeModule(trial, of_modules[index]);
    if (outcome.owner != nullptr) known.push_back(trial.layer());
    const bool is_baseline = trial.baseline().side_index() == summary.side_index() &&
                             trial.side().side_index() != summary.side_index();
    if (outcome.owner == (is_baseline ? &trial.baseline() : &trial.side()) &&
        std::ranges::count(outcomes.findings, outcome.finding.layer(), &v1::Finding::layer) == 0)
      outcomes.findings.push_back(std::move(outcome.finding));
    outcome.rerun.set_layer(Printable(trial.layer()));
    if (!is_baseline) *outcomes.conclusion.add_reruns() = std::move(outcome.rerun);
  }
  return outcomes;
}

}  // namespace zooparity
