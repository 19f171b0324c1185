#include "server/api/suite_queue.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/clock.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/reports/text/suite_text.h"
#include "server/workflows/suite/suite_report.h"
#include "server/workflows/suite/suite_run.h"

namespace zooparity {
namespace {

using google::protobuf::util::MessageDifferencer;
using Labels = google::protobuf::Map<std::string, std::string>;

bool Has(const Labels& labels, const Labels::value_type& label) {
  const auto found = labels.find(label.first);
  return found != labels.end() && found->second == label.second;
}

v1::SuiteRun NewSuiteRun(const v1::Suite& suite) {
  v1::SuiteRun run;
  run.set_suite_id(NewId());
  run.set_name(suite.name());
  for (const auto& label : suite.cases(0).labels()) {
    const auto has_it = [&](const v1::Comparison& each) { return Has(each.labels(), label); };
    if (std::ranges::all_of(suite.cases(), has_it)) run.mutable_labels()->insert(label);
  }
  run.set_state(v1::RUN_STATE_RUNNING);
  *run.mutable_submitted() = Now();
  run.set_cases(suite.cases_size());
  run.set_zooparity_version(ProjectVersion());
  return run;
}

bool Matches(const v1::SuiteRun& suite, const v1::ListSuitesRequest& request) {
  return (request.name().empty() || suite.name() == request.name()) &&
         (request.outcome() == v1::OUTCOME_UNSPECIFIED || suite.outcome() == request.outcome()) &&
         std::ranges::all_of(request.labels(), std::bind_front(Has, std::cref(suite.labels())));
}

v1::SuiteReport ReportOf(const v1::Suite& plan, const v1::SuiteRun& suite,
                         const std::vector<v1::EndedCase>& cases) {
  v1::SuiteReport report =
      ReportOfSuite(plan, cases, "the case has not ended yet", suite.submitted(),
                    suite.has_ended() ? suite.ended() : Now());
  report.set_zooparity_version(suite.zooparity_version());
  return report;
}

}  // namespace

SuiteQueue::~SuiteQueue() {
  target_.runs.Stop();
  threads_.clear();
}

absl::Status SuiteQueue::Start() {
  ASSIGN_OR_RETURN(const std::vector<v1::SuiteRun> unended, tables_.ListUnended());
  for (const v1::SuiteRun& suite : unended) {
    ASSIGN_OR_RETURN(std::shared_ptr<Entry> entry, Find(suite.suite_id()));
    Launch(std::move(entry));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::SuiteRun> SuiteQueue::FindEarlier(const std::string& key) {
  absl::Status none = absl::NotFoundError("there is no such suite");
  if (key.empty()) return none;
  ASSIGN_OR_RETURN(const v1::SuiteRun stored, tables_.LoadByKey(key));
  ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry, Find(stored.suite_id()));
  const Lock lock(mutex_);
  const auto lacks_run = [](const v1::EndedCase& each) { return each.result().run_id().empty(); };
  if (entry->suite.has_ended() && std::ranges::any_of(entry->cases, lacks_run)) return none;
  return entry->suite;
}

absl::StatusOr<v1::SuiteRun> SuiteQueue::Add(v1::RunSuiteRequest plan, const std::string& key) {
  const std::lock_guard writing(writing_);
  if (auto earlier = FindEarlier(key); !absl::IsNotFound(earlier.status())) return earlier;
  RETURN_IF_ERROR(target_.runs.CheckRoom());
  // Each has a run that waits, but for one whose run is under way.
  const size_t limit = target_.runs.load().limit;
  if (const Lock lock(mutex_); entries_.size() > limit) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server has too many suites under way: its --queue-limit is ", limit));
  }
  v1::SuiteRun suite = NewSuiteRun(plan.suite());
  RETURN_IF_ERROR(target_.store.AddSuite(suite, key, plan));
  Launch(std::make_shared<Entry>(Entry{std::move(plan), suite}));
  return suite;
}

void SuiteQueue::Launch(std::shared_ptr<Entry> entry) {
  const Lock lock(mutex_);
  for (int index = 0; index < entry->plan.suite().cases_size(); ++index) {
    const v1::Comparison& each = entry->plan.suite().cases(index);
    if (target_.policy.Tracks(each)) entry->tracked[{each.case_name(), each.seed()}] = index;
  }
  Entries earlier;
  for (const auto& [id, other] : entries_) {
    if (other->suite.name() == entry->suite.name()) earlier.push_back(other);
  }
  entries_[entry->suite.suite_id()] = entry;
  threads_.remove_if([](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  threads_.push_back(std::async(
      std::launch::async, [this, entry = std::move(entry), earlier = std::move(earlier)]() mutable {
        Run(*std::exchange(entry, nullptr), std::exchange(earlier, {}));
      }));
}

bool SuiteQueue::HasTurn(const Entry& entry, const Entries& earlier, int index, bool wait) {
  const v1::Comparison& request = entry.plan.suite().cases(index);
  const std::pair key(request.case_name(), request.seed());
  const auto is_ahead = [&](const std::shared_ptr<Entry>& other) {
    const auto same = other->tracked.find(key);
    return same != other->tracked.end() && same->second >= other->suite.ended_cases() &&
           !other->is_left;
  };
  const auto has_turn = [&] {
    return entry.suite.state() == v1::RUN_STATE_CANCELLED || !entry.tracked.contains(key) ||
           std::ranges::none_of(earlier, is_ahead);
  };
  Lock lock(mutex_);
  if (wait) changed_.wait(lock, has_turn);
  return has_turn();
}

void SuiteQueue::Run(Entry& entry, const Entries& earlier) {
  Lock lock(mutex_);
  const std::string suite_id = entry.suite.suite_id();
  const SuiteRunOptions options = {
      .id = entry.plan.request_id().empty() ? suite_id : entry.plan.request_id(),
      .first = entry.suite.ended_cases(),
      .skips_missing_sides = skips_missing_sides_,
      .has_turn = [&](int index, bool wait) { return HasTurn(entry, earlier, index, wait); }};
  lock.unlock();

  const auto is_cancelled = [&] {
    const Lock own(mutex_);
    return entry.suite.state() == v1::RUN_STATE_CANCELLED;
  };
  const auto show = [&](const v1::Run& run) {
    const Lock own(mutex_);
    entry.suite.set_run_id(run.run_id());
    *entry.suite.mutable_progress() = run.progress();
  };
  bool has_stored_cases = true;
  const auto add = [&](v1::EndedCase ended) {
    has_stored_cases &= target_.store.AddCase(suite_id, ended).ok();
    const Lock own(mutex_);
    entry.suite.set_ended_cases(ended.index() + 1);
    entry.suite.clear_run_id();
    entry.suite.clear_progress();
    entry.cases.push_back(std::move(ended));
    changed_.notify_all();
  };
  QueueRunner runner(target_, {is_cancelled, kSuiteStopped, show});
  if (RunCases(entry.plan, options, runner, add).ok()) return End(entry, has_stored_cases);
  lock.lock();
  entry.is_left = true;
  changed_.notify_all();
}

// Only its own thread adds to an entry's cases, so this may read them without the lock.
void SuiteQueue::End(Entry& entry, bool has_stored_cases) {
  const std::lock_guard writing(writing_);
  Lock lock(mutex_);
  v1::SuiteRun suite = entry.suite;
  lock.unlock();
  if (suite.state() == v1::RUN_STATE_RUNNING) suite.set_state(v1::RUN_STATE_FINISHED);
  *suite.mutable_ended() = Now();
  const v1::SuiteReport report = ReportOf(entry.plan.suite(), suite, entry.cases);
  suite.set_outcome(report.outcome());
  suite.set_reason(Headline(report));

  absl::Status saved;
  for (const v1::EndedCase& ended : entry.cases) {
    if (!has_stored_cases && saved.ok()) saved = target_.store.AddCase(suite.suite_id(), ended);
  }
  // Without all its cases it stays unended on the disk, and the next server finds their runs again.
  if (saved.ok()) saved = target_.store.UpdateSuite(suite);
  if (!saved.ok()) {
    std::cerr << absl::StrCat("zooparity: suite ", suite.suite_id(),
                              " is kept in memory for now: ", saved.message(), "\n");
  }
  lock.lock();
  if (saved.ok()) entries_.erase(suite.suite_id());
  entry.suite = std::move(suite);
  changed_.notify_all();
}

absl::StatusOr<std::shared_ptr<SuiteQueue::Entry>> SuiteQueue::Find(const std::string& suite_id) {
  if (const Lock lock(mutex_); entries_.contains(suite_id)) return entries_.at(suite_id);
  auto entry = std::make_shared<Entry>();
  ASSIGN_OR_RETURN(entry->suite, tables_.Load(suite_id));
  ASSIGN_OR_RETURN(entry->cases, tables_.LoadCases(suite_id));
  ASSIGN_OR_RETURN(entry->plan, tables_.LoadPlan(suite_id));
  entry->suite.set_ended_cases(static_cast<int>(entry->cases.size()));
  return entry;
}

absl::StatusOr<v1::SuiteRun> SuiteQueue::Get(const std::string& suite_id) {
  if (const Lock lock(mutex_); entries_.contains(suite_id)) return entries_.at(suite_id)->suite;
  return tables_.Load(suite_id);
}

v1::SuiteEvent SuiteQueue::SnapshotOf(const Entry& entry) {
  v1::SuiteEvent event;
  Lock lock(mutex_);
  *event.mutable_suite() = entry.suite;
  const std::vector<v1::EndedCase> cases = entry.cases;
  lock.unlock();
  *event.mutable_result() = ResultOfSuite(ReportOf(entry.plan.suite(), event.suite(), cases));
  return event;
}

absl::StatusOr<v1::SuiteEvent> SuiteQueue::Snapshot(const std::string& suite_id) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry, Find(suite_id));
  return SnapshotOf(*entry);
}

absl::StatusOr<std::vector<v1::SuiteRun>> SuiteQueue::List(const v1::ListSuitesRequest& request,
                                                           int count) {
  constexpr int kCandidates = 200;
  std::vector<v1::SuiteRun> suites;
  for (std::string after = request.page_token();;) {
    ASSIGN_OR_RETURN(std::vector<v1::SuiteRun> candidates, tables_.List(after, kCandidates));
    for (v1::SuiteRun& suite : candidates) {
      after = suite.suite_id();
      if (!suite.has_ended()) suite = Get(after).value_or(suite);
      if (Matches(suite, request)) suites.push_back(std::move(suite));
      if (std::ssize(suites) == count) return suites;
    }
    if (candidates.size() < kCandidates) return suites;
  }
}

absl::StatusOr<v1::SuiteRun> SuiteQueue::Cancel(const std::string& suite_id) {
  std::unique_lock writing(writing_);
  ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry, Find(suite_id));
  Lock lock(mutex_);
  if (entry->suite.has_ended()) return entry->suite;
  entry->suite.set_state(v1::RUN_STATE_CANCELLED);
  const v1::SuiteRun cancelled = entry->suite;
  changed_.notify_all();
  lock.unlock();
  // So that a restart does not undo it. On a full disk it holds for as long as this server runs.
  target_.store.UpdateSuite(cancelled).IgnoreError();
  writing.unlock();
  lock.lock();
  changed_.wait(lock, [&] { return entry->suite.has_ended() || entry->is_left; });
  if (entry->is_left) return absl::UnavailableError(kServerStopping);
  return entry->suite;
}

absl::StatusOr<v1::SuiteRun> SuiteQueue::Watch(
    const std::string& suite_id, const std::function<void(const v1::SuiteEvent&)>& send,
    const StopCheck& is_closed) {
  ASSIGN_OR_RETURN(const std::shared_ptr<Entry> entry, Find(suite_id));
  v1::SuiteRun shown;
  for (size_t sent = 0; !is_closed();) {
    v1::SuiteEvent event;
    Lock lock(mutex_);
    const auto is_over = [&] { return entry->suite.has_ended() || entry->is_left; };
    if (!shown.suite_id().empty()) {
      changed_.wait_for(lock, kPollInterval,
                        [&] { return sent < entry->cases.size() || is_over(); });
      if (sent < entry->cases.size()) {
        *event.mutable_ended_case() = entry->cases[sent++];
      } else if (is_over()) {
        break;
      }
    }
    if (!MessageDifferencer::Equals(shown, entry->suite))
      *event.mutable_suite() = shown = entry->suite;
    lock.unlock();
    if (event.ByteSizeLong() > 0) send(event);
  }
  if (is_closed()) return absl::CancelledError("the client went away");
  const v1::SuiteEvent last = SnapshotOf(*entry);
  if (!last.suite().has_ended()) return absl::UnavailableError(kServerStopping);
  send(last);
  return last.suite();
}

}  // namespace zooparity
