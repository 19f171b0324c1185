#include "server/fleet/dispatch.h"

#include <algorithm>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/engine/verdict/known_faults.h"
#include "server/engine/verdict/verdict.h"
#include "server/fleet/protocol.h"
#include "server/fleet/suspicion.h"

namespace zooparity::fleet {
namespace {

bool HasAll(const std::vector<std::optional<Outcome>>& arrivals) {
  return std::ranges::all_of(arrivals, &std::optional<Outcome>::has_value);
}

absl::Status Cancellation(const std::vector<std::optional<Outcome>>& arrivals) {
  for (const std::optional<Outcome>& outcome : arrivals) {
    if (outcome && !outcome->report().findings().empty())
      return absl::CancelledError("cancelled" + WhatWasSeen(outcome->report()));
  }
  return absl::CancelledError("cancelled");
}

// As on a lone server. No merge can make such a finding a tolerated one.
bool EndsUntilFail(const v1::Report& report) {
  return !std::ranges::all_of(report.findings(), [&](const v1::Finding& finding) {
    return MayBeTolerated(report, finding);
  });
}

// How many of the first stretches decide the run; 0 if it has to wait for more.
size_t CountDeciding(const v1::Comparison& request,
                     const std::vector<std::optional<Outcome>>& arrivals) {
  for (size_t index = 0; index < arrivals.size(); ++index) {
    const std::optional<Outcome>& outcome = arrivals[index];
    if (!outcome) return 0;
    if (request.until_fail() && EndsUntilFail(outcome->report())) return index + 1;
  }
  return arrivals.size();
}

void ForEachFinding(v1::Report& report, const std::function<void(v1::Finding&)>& action) {
  std::ranges::for_each(*report.mutable_findings(), action);
  std::ranges::for_each(*report.mutable_observations(), action);
}

}  // namespace

absl::StatusOr<v1::Report> Dispatch::Execute() {
  ASSIGN_OR_RETURN(v1::Report report, run_.request.each_host() ? OnEachHost() : OverSeeds());
  SaveReproducers(report);
  return report;
}

absl::StatusOr<v1::Report> Dispatch::OverSeeds() {
  std::vector<Part> parts;
  for (v1::Comparison& stretch : StretchesOf(run_.request))
    parts.push_back({absl::StrCat(parts.size()), std::move(stretch)});
  Arrivals arrivals = Await(std::move(parts), [&](const Arrivals& so_far) {
    return CountDeciding(run_.request, so_far) > 0;
  });
  Outcomes outcomes(CountDeciding(run_.request, arrivals));
  if (outcomes.empty()) return Cancellation(arrivals);
  for (size_t index = 0; index < outcomes.size(); ++index) {
    outcomes[index] = *std::move(arrivals[index]);
    TakeReproducers(outcomes.size() == 1 ? "" : absl::StrCat("part", index, "-"), outcomes[index]);
  }
  return MergeSeeds(run_.whole, outcomes);
}

absl::StatusOr<v1::Report> Dispatch::OnEachHost() {
  ASSIGN_OR_RETURN(std::vector<Trial> trials, RunOnEachTarget());
  Rerun(trials);
  int number = 0;
  for (Trial& trial : trials) {
    for (Outcome& run : trial.runs) TakeReproducers(absl::StrCat("part", number++, "-"), run);
  }
  v1::Comparison whole = run_.whole;
  whole.set_judge(kJudgeOnCpu);
  ASSIGN_OR_RETURN(v1::Report report, CompareHosts(whole, trials));
  if (run_.request.judge() == kJudgeOnGpu)
    report.add_notes("The CPU judged, since a GPU that is under test must not audit itself.");
  if (const std::string note = NoteOnLeftOut(whole, roster_.Known()); !note.empty())
    report.add_notes(note);
  return report;
}

// A host may join, or come back with more GPUs, while the run waits for it.
absl::StatusOr<std::vector<Trial>> Dispatch::RunOnEachTarget() {
  std::map<std::string, Outcome> done;
  while (true) {
    const KnownHosts known = roster_.Known();
    std::vector<Trial> trials;
    std::vector<Part> parts;
    for (const std::string& host : run_.request.hosts()) {
      for (const Target& target : TargetsOn(host, run_.whole, known)) {
        trials.push_back({target});
        if (Part part = PartFor(target, 0); !done.contains(part.name))
          parts.push_back(std::move(part));
      }
    }
    if (parts.empty()) {
      for (Trial& trial : trials)
        trial.runs.push_back(std::move(done.at(PartFor(trial.target, 0).name)));
      return trials;
    }
    Arrivals arrivals = Await(parts);
    if (!HasAll(arrivals)) return Cancellation(arrivals);
    for (size_t index = 0; index < parts.size(); ++index)
      done[parts[index].name] = *std::move(arrivals[index]);
  }
}

// All that was asked for is done by now, so a run that is stopped here still has its report.
void Dispatch::Rerun(std::vector<Trial>& trials) {
  while (!run_.stop.stop_requested()) {
    const std::vector<Standing> standings = Weigh(trials);
    std::vector<Trial*> again;
    std::vector<Part> parts;
    for (size_t index = 0; index < trials.size(); ++index) {
      if (!standings[index].needs_rerun) continue;
      again.push_back(&trials[index]);
      parts.push_back(PartFor(trials[index].target, trials[index].runs.size()));
    }
    if (parts.empty()) return;
    Arrivals arrivals = Await(std::move(parts));
    for (size_t index = 0; index < again.size(); ++index) {
      if (!arrivals[index]) continue;
      Outcome& run = again[index]->runs.emplace_back(*std::move(arrivals[index]));
      if (!run.has_report()) continue;
      // These are most of a report, and only the first run's are shown.
      google::protobuf::RepeatedPtrField<v1::Audit>().Swap(run.mutable_report()->mutable_audits());
      google::protobuf::RepeatedPtrField<v1::Divergence>().Swap(
          run.mutable_report()->mutable_divergences());
    }
  }
}

Dispatch::Part Dispatch::PartFor(const Target& target, size_t run) const {
  const auto& hosts = run_.request.hosts();
  Part part{absl::StrCat(std::ranges::find(hosts, target.host) - hosts.begin(), ".",
                         target.gpu ? absl::StrCat(*target.gpu) : "any", ".", run),
            run_.request, target.gpu};
  part.request.clear_hosts();
  part.request.add_hosts(target.host);
  // A GPU that computes wrongly might also audit wrongly.
  part.request.set_judge(kJudgeOnCpu);
  if (run > 0) DropExtras(part.request);
  return part;
}

Dispatch::Arrivals Dispatch::Await(std::vector<Part> parts,
                                   const std::function<bool(const Arrivals&)>& is_enough) {
  TaskBoard::Watch watch;
  const absl::Cleanup withdraw = [&] { board_.Withdraw(watch); };
  std::map<std::string, size_t> numbers;
  for (Part& part : parts) {
    const std::string id = absl::StrCat(run_.id, "-", part.name);
    numbers.emplace(id, numbers.size());
    Needs needs = run_.needs;
    *needs.mutable_hosts() = part.request.hosts();
    if (part.gpu) needs.set_gpu(*part.gpu);
    Task task;
    task.set_id(id);
    *task.mutable_request() = std::move(part.request);
    // In this order, no outcome can arrive unseen between the two.
    board_.Post(std::move(task), std::move(needs), watch);
    const absl::StatusOr<std::string> stored = store_.tables().LoadPart(run_.id, id);
    if (Outcome outcome; stored.ok() && outcome.ParseFromString(*stored))
      board_.Complete(id, std::move(outcome));
  }

  Arrivals arrivals(parts.size());
  while (!HasAll(arrivals) && !(is_enough && is_enough(arrivals)) && !run_.stop.stop_requested()) {
    TaskBoard::News news = board_.Await(watch, run_.stop);
    if (news.work) run_.on_progress(news.work->progress(), news.work->attempt());
    for (auto& [id, outcome] : news.outcomes) {
      if (outcome.attempt() > 0) run_.on_progress({}, std::min(outcome.attempt(), kMostAttempts));
      arrivals[numbers.at(id)] = std::move(outcome);
    }
  }
  return arrivals;
}

// Each part numbers its files from 0.
void Dispatch::TakeReproducers(const std::string& prefix, Outcome& outcome) {
  if (!outcome.has_report()) return;
  for (auto& [name, file] : *outcome.mutable_reproducers())
    reproducers_[prefix + name] = std::move(file);
  ForEachFinding(*outcome.mutable_report(), [&](v1::Finding& finding) {
    if (!finding.reproducer().empty()) finding.set_reproducer(prefix + finding.reproducer());
  });
}

// Only those that the merged report names. Several findings may share a file.
void Dispatch::SaveReproducers(v1::Report& report) const {
  std::set<std::string> saved;
  ForEachFinding(report, [&](v1::Finding& finding) {
    const std::string& name = finding.reproducer();
    if (!saved.contains(name) && reproducers_.contains(name) &&
        store_.AddReproducer(run_.id, name, reproducers_.at(name)).ok())
      saved.insert(name);
    if (!saved.contains(name)) finding.clear_reproducer();
  });
}

}  // namespace zooparity::fleet
