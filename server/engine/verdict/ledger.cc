#include "server/engine/verdict/ledger.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "server/engine/verdict/budgets.h"
#include "server/engine/verdict/frequency.h"
#include "server/engine/verdict/unchecked.h"
#include "server/engine/verdict/verdict.h"

namespace zooparity {
namespace {

void KeepLargerError(const v1::Finding& again, v1::Finding& booked) {
  booked.set_relative_error(std::fmax(booked.relative_error(), again.relative_error()));
  booked.set_ratio(std::fmax(booked.ratio(), again.ratio()));
}

// A fault that comes back larger, or as another kind, must not hide behind its first occurrence,
// which may be one that the gate tolerates.
void Absorb(const v1::Finding& again, v1::Finding& booked) {
  const auto is_alike = [&](const v1::Finding& other) {
    return other.phase() == again.phase() &&
           (other.kind() == again.kind() || other.symptom() == again.kind());
  };
  auto& consequences = *booked.mutable_consequences();
  if (is_alike(booked)) {
    KeepLargerError(again, booked);
  } else if (const auto earlier = std::ranges::find_if(consequences, is_alike);
             earlier != consequences.end()) {
    KeepLargerError(again, *earlier);
  } else {
    (*consequences.Add() = again).clear_consequences();
  }
  for (const v1::Finding& consequence : again.consequences()) Absorb(consequence, booked);
}

}  // namespace

void Ledger::Tally::Add(bool failed, bool counted) {
  // No failure may go unreported.
  if (counted || (failed && failures == 0)) {
    ++runs;
    failures += failed;
  }
  repeated |= ++runs_of_seed > 1 && counted;
  failures_of_seed += failed;
  flaky |= failures_of_seed > 0 && failures_of_seed < runs_of_seed;
}

void Ledger::Tally::EndSeed() { runs_of_seed = failures_of_seed = 0; }

Ledger::Ledger(v1::Report& report, std::optional<TensorKey> logits)
    : report_(report), logits_(std::move(logits)), sides_(report.sides_size()) {}

void Ledger::BeginRun(uint64_t seed, bool counted) {
  EndRun(/*interrupted=*/false);
  if (runs_begun_ == 0 || seed != seed_.seed()) {
    EndSeed();
    seed_.Clear();
    seed_.set_seed(seed);
    seed_.set_verdict(v1::VERDICT_PASS);
  }
  ++runs_begun_;
  counted_runs_ += counted;
  counted_ = counted;
  run_had_new_finding_ = run_overflowed_ = false;
}

Ledger::Place Ledger::PlaceOf(const v1::Finding& finding) {
  if (finding.has_operation()) return {finding.side(), finding.step(), finding.operation(), {}};
  return {finding.side(), finding.step(), -1, {finding.layer(), finding.phase(), finding.tensor()}};
}

std::vector<v1::Finding*> Ledger::AddStep(const wire::Judgement& judgement) {
  std::vector<v1::Finding*> fresh;
  std::set<Place> seen;
  for (const v1::Finding& finding : judgement.findings()) {
    const Place place = PlaceOf(finding);
    seen.insert(place);
    sides_[finding.side()].failed = true;
    if (finding.has_other_side()) sides_[finding.other_side()].failed = true;
    if (const auto booked = entries_.find(place); booked != entries_.end()) {
      Absorb(finding, *booked->second.finding);
      continue;
    }
    // It did not occur in the runs that got here before.
    entries_[place] = {fresh.emplace_back(Append(finding)),
                       reached_[{finding.side(), finding.step()}]};
  }
  for (const int side : judgement.completed())
    reached_[{side, judgement.step()}].Add(/*failed=*/false, counted_);
  for (auto& [place, entry] : entries_) {
    const v1::Finding& finding = *entry.finding;
    const bool completed = finding.step() == judgement.step() &&
                           std::ranges::count(judgement.completed(), finding.side()) > 0;
    if (completed || seen.contains(place)) entry.tally.Add(seen.contains(place), counted_);
  }

  for (const auto& [side, variation] : judgement.variations()) {
    v1::Repeatability& repeatability = *report_.mutable_sides(side)->mutable_repeatability();
    const auto order = [](const auto& at) { return std::pair(at.step(), at.operation()); };
    if (!repeatability.has_first_variation() ||
        order(variation) < order(repeatability.first_variation())) {
      *repeatability.mutable_first_variation() = variation;
    }
  }
  AddAudits(judgement);
  AddConclusions(judgement);
  AddObservations(judgement);
  for (const v1::Divergence& divergence : judgement.divergences())
    ChargeBudgets(divergence, IsLogits(divergence), seed_.seed(), report_);
  if (in_first_run()) KeepWhole(judgement);
  return fresh;
}

std::vector<v1::Finding*> Ledger::AddCrashOrHang(const v1::Finding& finding) {
  sides_[finding.side()].failed = true;
  auto& [booked, times] = deaths_[PlaceOf(finding)];
  if (booked != nullptr) {
    times += counted_;
    return {};
  }
  times = 1;
  return {booked = Append(finding)};
}

v1::Finding* Ledger::Append(const v1::Finding& finding) {
  v1::Finding* const added = report_.add_findings();
  *added = finding;
  added->set_seed(runs_begun_ == 0 ? report_.seed() : seed_.seed());
  run_had_new_finding_ = true;
  return added;
}

void Ledger::AddAudits(const wire::Judgement& judgement) {
  std::set<int> unsound, unchecked;
  for (const v1::Audit& audit : judgement.audits()) {
    v1::Repeatability& repeatability =
        *report_.mutable_sides(audit.side())->mutable_repeatability();
    repeatability.set_worst_ratio(std::fmax(repeatability.worst_ratio(), RatioOf(audit)));
    seed_.set_worst_ratio(std::fmax(seed_.worst_ratio(), RatioOf(audit)));
    if (!AllowsAPass(report_.comparison(), audit)) {
      unsound.insert(audit.side());
      if (!FoundAFault(audit)) unchecked.insert(audit.side());
    }
    run_overflowed_ |= audit.outcome() == v1::AUDIT_OUTCOME_OVERFLOWED;
  }
  for (const int side : judgement.completed()) {
    SideBook& book = sides_[side];
    ++book.judged_steps;
    book.checked_steps += !unchecked.contains(side);
    book.sound_steps += !unsound.contains(side);
    if (in_first_run()) report_.mutable_sides(side)->set_steps(book.judged_steps);
  }
  BookCoverage(judgement, report_);
  gap_.Update(CheckAllAudited(report_, seed_.seed(), judgement.audits()));
}

void Ledger::AddObservations(const wire::Judgement& judgement) {
  for (const v1::Finding& observation : judgement.observations()) {
    v1::Finding*& booked =
        observations_[{observation.side(),
                       0,
                       -1,
                       {observation.layer(), observation.phase(), observation.tensor()}}];
    if (booked == nullptr) {
      booked = report_.add_observations();
      (*booked = observation).set_seed(seed_.seed());
    }
    KeepLargerError(observation, *booked);
  }
}

void Ledger::AddConclusions(const wire::Judgement& judgement) {
  for (const wire::Conclusion& conclusion : judgement.conclusions()) {
    v1::Side& side = *report_.mutable_sides(conclusion.side());
    if (conclusion.has_unrecorded()) *side.mutable_unrecorded() = conclusion.unrecorded();
    side.mutable_reruns()->MergeFrom(conclusion.reruns());
    if (conclusion.gap().empty()) continue;
    side.set_incomplete(true);
    gap_.Update(NotCheckedInFull(report_, conclusion.side(), conclusion.gap()));
  }
}

bool Ledger::IsLogits(const v1::Divergence& divergence) const {
  return TensorKey(divergence.layer(), divergence.phase(), divergence.tensor()) == logits_;
}

void Ledger::KeepWhole(const wire::Judgement& judgement) {
  report_.mutable_audits()->MergeFrom(judgement.audits());
  report_.mutable_divergences()->MergeFrom(judgement.divergences());
  report_.mutable_predictions()->MergeFrom(judgement.predictions());
  report_.mutable_outputs()->MergeFrom(judgement.outputs());
  for (const auto& [side, loss] : judgement.losses()) report_.mutable_sides(side)->add_losses(loss);
  for (const auto& [side, score] : judgement.tolerance_scores())
    *report_.mutable_sides(side)->add_tolerance_scores() = score;
  for (const v1::Divergence& divergence : judgement.divergences()) {
    if (!IsLogits(divergence)) continue;
    report_.mutable_sides(divergence.side())->add_logits_relative_l2(divergence.relative_l2());
  }
}

// A run that was cut short with no finding is evidence of nothing, and is not counted.
void Ledger::EndRun(bool interrupted) {
  const int steps = report_.comparison().steps();
  for (int index = 0; index < std::ssize(sides_) && runs_begun_ > 0; ++index) {
    SideBook& side = sides_[index];
    const bool passed = side.sound_steps == steps;
    // A side may have fewer runs than another.
    const bool sat_out = side.judged_steps == 0 && !side.failed && !in_first_run() && !interrupted;
    if (!passed && !sat_out && (side.checked_steps < steps || !side.failed))
      report_.mutable_sides(index)->set_incomplete(true);
    if (side.failed || passed) side.tally.Add(side.failed, counted_);
    if (side.failed) {
      seed_.set_verdict(v1::VERDICT_FAIL);
    } else if (!passed && seed_.verdict() == v1::VERDICT_PASS) {
      seed_.set_verdict(v1::VERDICT_INCONCLUSIVE);
    }
    side = {side.tally};
  }
  for (const auto& [place, entry] : entries_) {
    v1::Finding& finding = *entry.finding;
    if (!entry.tally.flaky || finding.kind() == v1::FINDING_KIND_FLAKY) continue;
    finding.set_symptom(finding.kind());
    finding.set_kind(v1::FINDING_KIND_FLAKY);
  }
}

void Ledger::EndSeed() {
  if (runs_begun_ > 0 && report_.comparison().seeds() > 1) *report_.add_seeds() = seed_;
  for (SideBook& side : sides_) side.tally.EndSeed();
  for (auto& [place, entry] : entries_) entry.tally.EndSeed();
  for (auto& [place, tally] : reached_) tally.EndSeed();
}

void Ledger::Close(bool interrupted) {
  EndRun(interrupted);
  EndSeed();
  const v1::Comparison& request = report_.comparison();
  if (interrupted && counted_runs_ < request.seeds() * request.repeat()) {
    for (v1::Side& side : *report_.mutable_sides()) side.set_incomplete(true);
  }
  for (const auto& [place, entry] : entries_)
    *entry.finding->mutable_frequency() = FrequencyOf(entry.tally.failures, entry.tally.runs);
  for (const auto& [place, death] : deaths_) {
    const auto [finding, times] = death;
    *finding->mutable_frequency() =
        FrequencyOf(times, std::max(times, sides_[finding->side()].tally.runs));
  }
  for (int side = 0; side < std::ssize(sides_); ++side) {
    const Tally& tally = sides_[side].tally;
    v1::Repeatability& repeatability = *report_.mutable_sides(side)->mutable_repeatability();
    *repeatability.mutable_frequency() = FrequencyOf(tally.failures, tally.runs);
    if (tally.flaky) {
      repeatability.set_stability(v1::STABILITY_FLAKY);
    } else if (tally.failures > 0 && tally.runs > 1) {
      repeatability.set_stability(tally.failures == tally.runs
                                      ? v1::STABILITY_ALWAYS_WRONG
                                      : v1::STABILITY_WRONG_FOR_SOME_SEEDS);
    } else if (tally.repeated) {
      repeatability.set_stability(repeatability.has_first_variation()
                                      ? v1::STABILITY_NONDETERMINISTIC
                                      : v1::STABILITY_BITWISE_STABLE);
    }
  }
}

}  // namespace zooparity
