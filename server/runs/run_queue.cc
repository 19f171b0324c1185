#include "server/runs/run_queue.h"

#include <google/protobuf/util/message_differencer.h>
#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <iostream>
#include <random>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "core/base/clock.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/engine/verdict/gate.h"

namespace zooparity {
namespace {

using google::protobuf::util::TimeUtil;

constexpr const char* kCancelled = "cancelled";
constexpr const char* kQueueFull = "the server's queue is full";
constexpr const char* kServerStopped = "the server stopped before the run ended";
// Planning loads the model, so a crowd of submissions could use up the memory.
constexpr int kMostPlanning = 4;
constexpr std::chrono::seconds kTidyInterval(60);

v1::Run NewRun(const v1::Comparison& request, bool tracked) {
  v1::Run run;
  run.set_run_id(NewId());
  run.set_tracked(tracked);
  *run.mutable_comparison() = request;
  *run.mutable_submitted() = Now();
  return run;
}

void MarkWaiting(v1::Run& run) {
  run.set_state(v1::RUN_STATE_QUEUED);
  run.clear_progress();
  run.mutable_progress()->set_activity("waiting for its turn");
}

void MarkEnded(const absl::StatusOr<v1::Report>& result, v1::Run& run) {
  if (result.ok()) run.set_verdict(result->verdict());
  run.set_gate(result.ok() ? result->gate() : v1::GATE_NO_VERDICT);
  const bool is_refused =
      absl::IsInvalidArgument(result.status()) || absl::IsPermissionDenied(result.status());
  run.set_state(result.ok()  ? v1::RUN_STATE_FINISHED
                : is_refused ? v1::RUN_STATE_REFUSED
                             : v1::RUN_STATE_CANCELLED);
  run.set_reason(result.ok() ? result->headline().reason() : Printable(result.status().message()));
  run.clear_progress();
  *run.mutable_ended() = Now();
}

// `result`, if that fails too; otherwise the earlier report, with what became of the run.
absl::StatusOr<v1::Report> WithEarlierFault(v1::Report fault, const v1::Run& run,
                                            absl::StatusOr<v1::Report> result) {
  if (result.ok()) ApplyGate(*result);
  if (result.ok() && result->gate() == v1::GATE_FAILED) return result;
  *fault.mutable_comparison() = run.comparison();
  fault.set_gap(result.ok() ? "it was started again, and did not meet this fault a second time"
                            : Printable(result.status().message()));
  absl::StrAppend(fault.mutable_reason(), "; the run was then cut short: ", fault.gap());
  return fault;
}

std::chrono::system_clock::time_point SubmissionTime(const v1::Run& run) {
  return std::chrono::system_clock::time_point(
      std::chrono::microseconds(TimeUtil::TimestampToMicroseconds(run.submitted())));
}

}  // namespace

bool IsQueueFull(const absl::Status& error) {
  return absl::IsResourceExhausted(error) && absl::StartsWith(error.message(), kQueueFull);
}

std::string NewId() {
  std::random_device entropy;
  return absl::StrFormat("%08x%08x", entropy(), entropy());
}

absl::StatusOr<std::unique_ptr<RunQueue>> RunQueue::Create(RunStore& store, const RunHost& host,
                                                           Dispatcher* dispatcher,
                                                           const Limits& limits, OnEnd on_end) {
  std::unique_ptr<RunQueue> queue(new RunQueue(store, host, dispatcher, limits, std::move(on_end)));
  ASSIGN_OR_RETURN(std::vector<v1::Run> unended, store.tables().ListUnended());
  Lock lock(queue->mutex_);
  for (v1::Run& run : unended) {
    ASSIGN_OR_RETURN(const v1::SubmitRunRequest submission,
                     store.tables().LoadSubmission(run.run_id()));
    MarkWaiting(run);
    queue->Enqueue(run, submission.comparison());
    if (run.attempts() < kMostAttempts || dispatcher != nullptr) continue;
    queue->Cancel(std::prev(queue->entries_.end()),
                  absl::StrCat("the server went down during each of ", kMostAttempts, " attempts"),
                  lock);
  }
  return queue;
}

void RunQueue::Start() {
  worker_ = std::jthread(std::bind_front(&RunQueue::Work, this));
  timekeeper_ = std::jthread(std::bind_front(&RunQueue::EnforceDeadlines, this));
}

absl::StatusOr<v1::Run> RunQueue::Submit(const v1::SubmitRunRequest& submission, bool tracked) {
  const absl::Cleanup release_uploads = [&] { store_.NoteSubmitted(submission.comparison()); };
  // Both are asked twice: now to answer quickly, and below where nothing can come between.
  if (auto earlier = FindEarlier(submission); !absl::IsNotFound(earlier.status())) {
    if (tracked && absl::IsInvalidArgument(earlier.status()))
      RecordRefusal(submission.comparison(), earlier.status());
    return earlier;
  }
  RETURN_IF_ERROR(CheckRoom());
  absl::StatusOr<Job> job = Admit(submission);
  // NotFound is for chunks that the server has dropped, which the client then sends again.
  if (tracked && !job.ok() && !absl::IsNotFound(job.status()))
    RecordRefusal(submission.comparison(), job.status());
  RETURN_IF_ERROR(job.status());
  v1::Run run = NewRun(job->request, tracked);
  MarkWaiting(run);

  const std::lock_guard admitting(admitting_);
  if (auto earlier = FindEarlier(submission); !absl::IsNotFound(earlier.status())) return earlier;
  RETURN_IF_ERROR(CheckRoom());
  RETURN_IF_ERROR(store_.Add(run, submission));
  const Lock lock(mutex_);
  Entry& entry = Enqueue(run, submission.comparison());
  if (entries_.size() == 1 || dispatcher_ != nullptr) entry.job = *std::move(job);
  return run;
}

absl::StatusOr<Job> RunQueue::Admit(const v1::SubmitRunRequest& submission) {
  constexpr size_t kLongestRefusal = 4096;
  if (!submission.refusal().empty())
    return absl::InvalidArgumentError(submission.refusal().substr(0, kLongestRefusal));
  ASSIGN_OR_RETURN(Job job, PlanInTurn(submission.comparison()));
  if (dispatcher_ != nullptr) {
    RETURN_IF_ERROR(dispatcher_->ChooseHosts(job.request));
  } else if (job.request.each_host() || !job.request.hosts().empty() ||
             !job.request.host_kind().empty()) {
    return absl::InvalidArgumentError(
        "--host, --host-kind and --each-host need a server that was started with --queue");
  }
  return job;
}

// It is stored without its request id, which thus stays free for the request once it is mended.
void RunQueue::RecordRefusal(const v1::Comparison& request, const absl::Status& refusal) {
  v1::SubmitRunRequest submission;
  *submission.mutable_comparison() = request;
  v1::Run run = NewRun(WithDefaults(request), /*tracked=*/true);
  MarkEnded(refusal, run);
  const std::lock_guard admitting(admitting_);
  if (store_.Add(run, submission).ok()) return Record(run, refusal);
  on_end_(run, nullptr);
}

absl::StatusOr<v1::Run> RunQueue::FindEarlier(const v1::SubmitRunRequest& submission) {
  ASSIGN_OR_RETURN(const v1::Run run, store_.tables().LoadByRequestId(submission.request_id()));
  ASSIGN_OR_RETURN(const v1::SubmitRunRequest earlier,
                   store_.tables().LoadSubmission(run.run_id()));
  if (google::protobuf::util::MessageDifferencer::Equals(earlier, submission))
    return Get(run.run_id());
  return absl::InvalidArgumentError(absl::StrCat("the request id '", submission.request_id(),
                                                 "' is that of run ", run.run_id(),
                                                 ", which has other flags, labels or files"));
}

absl::Status RunQueue::CheckRoom() {
  if (!is_open()) return absl::UnavailableError(kServerStopping);
  if (load().waiting < limits_.waiting) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrCat(kQueueFull, ": its --queue-limit is ", limits_.waiting));
}

absl::StatusOr<Job> RunQueue::PlanInTurn(const v1::Comparison& request) {
  Lock lock(mutex_);
  changed_.wait(lock, [&] { return planning_ < kMostPlanning; });
  ++planning_;
  lock.unlock();
  const absl::Cleanup give_way = [&] {
    lock.lock();
    --planning_;
    changed_.notify_all();
  };
  return host_.Plan(request);
}

absl::StatusOr<v1::Run> RunQueue::Get(const std::string& run_id) {
  Lock lock(mutex_);
  if (const auto entry = Find(run_id); entry != entries_.end()) return entry->run;
  lock.unlock();
  return store_.Load(run_id);
}

absl::StatusOr<v1::Report> RunQueue::GetReport(const std::string& run_id) {
  ASSIGN_OR_RETURN(const v1::Run run, Get(run_id));
  if (run.state() == v1::RUN_STATE_FINISHED) return store_.LoadReport(run_id);
  return absl::FailedPreconditionError(
      absl::StrCat("run ", run_id, " has no report: it is ", Name(run.state()),
                   run.reason().empty() ? "" : " (" + run.reason() + ")"));
}

absl::StatusOr<std::vector<v1::Run>> RunQueue::List(const v1::ListRunsRequest& request, int count) {
  ASSIGN_OR_RETURN(std::vector<v1::Run> runs, store_.tables().List(request, count));
  for (v1::Run& run : runs) {
    if (!run.has_ended()) run = Get(run.run_id()).value_or(run);
  }
  return runs;
}

absl::StatusOr<v1::Run> RunQueue::Cancel(const std::string& run_id) {
  Lock lock(mutex_);
  if (const auto entry = Find(run_id); entry != entries_.end()) Cancel(entry, kCancelled, lock);
  changed_.wait(lock, [&] { return Find(run_id) == entries_.end(); });
  lock.unlock();
  return Get(run_id);
}

absl::StatusOr<v1::Run> RunQueue::AwaitChange(const v1::Run& seen,
                                              std::chrono::milliseconds patience) {
  const std::string before = seen.SerializeAsString();
  Lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] {
    const auto entry = Find(seen.run_id());
    return entry == entries_.end() || entry->run.SerializeAsString() != before;
  });
  const bool left_behind = stopped_ && store_.folder() != nullptr;
  lock.unlock();
  ASSIGN_OR_RETURN(v1::Run run, Get(seen.run_id()));
  if (left_behind && !run.has_ended()) return absl::UnavailableError(kServerStopping);
  return run;
}

RunQueue::Load RunQueue::load() {
  const Lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  Load load{.limit = limits_.waiting};
  for (const Entry& entry : entries_) {
    if (entry.run.state() == v1::RUN_STATE_RUNNING) {
      load.running = std::max<Seconds>(load.running, now - entry.began);
      load.stalled = std::max<Seconds>(load.stalled, now - entry.progressed);
    } else if (load.waiting++ == 0) {
      load.oldest_wait = now - SubmissionTime(entry.run);
    }
  }
  return load;
}

bool RunQueue::is_open() {
  const Lock lock(mutex_);
  return open_;
}

bool RunQueue::Drain(Seconds patience) {
  std::unique_lock admitting(admitting_);
  Lock lock(mutex_);
  open_ = false;
  admitting.unlock();
  const auto is_drained = [&] {
    if (store_.folder() == nullptr) return entries_.empty();
    // Agents go on, and hand their results to the next server.
    return dispatcher_ != nullptr || std::ranges::none_of(entries_, &Entry::taken);
  };
  const bool had_work = !is_drained();
  changed_.wait_for(lock, patience, is_drained);
  return had_work;
}

void RunQueue::Stop() {
  Drain(Seconds(0));
  Lock lock(mutex_);
  stopped_ = true;
  for (Entry& entry : entries_) entry.stop.request_stop();
  changed_.wait(lock, [&] { return std::ranges::none_of(entries_, &Entry::taken); });
  while (store_.folder() == nullptr && !entries_.empty()) {
    Cancel(entries_.begin(), kServerStopped, lock);
    changed_.wait(lock, [&] { return std::ranges::none_of(entries_, &Entry::taken); });
  }
}

void RunQueue::Work(const std::stop_token& stop) {
  const auto next = [&] {
    const bool may_begin = !stopped_ && (open_ || store_.folder() == nullptr);
    return may_begin ? std::ranges::find(entries_, false, &Entry::taken) : entries_.end();
  };
  while (!stop.stop_requested()) {
    // A full disk has been reported by then, and is tried again the next time.
    store_.Tidy().IgnoreError();
    Lock lock(mutex_);
    if (!changed_.wait_for(lock, stop, kTidyInterval, [&] { return next() != entries_.end(); }))
      continue;
    if (dispatcher_ == nullptr) {
      Run(next(), lock);
      continue;
    }
    dispatched_.remove_if([](const std::future<void>& run) {
      return run.wait_for(Seconds(0)) == std::future_status::ready;
    });
    for (auto entry = next(); entry != entries_.end(); entry = next()) {
      entry->taken = true;
      dispatched_.push_back(std::async(std::launch::async, [this, entry] {
        Lock own(mutex_);
        Run(entry, own);
      }));
    }
  }
}

void RunQueue::Run(Entries::iterator entry, Lock& lock) {
  entry->taken = true;
  const int attempts = entry->run.attempts();
  if (dispatcher_ == nullptr) {
    entry->began = entry->progressed = Clock::now();
    entry->run.set_state(v1::RUN_STATE_RUNNING);
    entry->run.set_attempts(attempts + 1);
    changed_.notify_all();
  }
  lock.unlock();
  absl::StatusOr<v1::Report> result = dispatcher_ == nullptr ? Execute(*entry) : Dispatch(*entry);
  lock.lock();

  if (!absl::IsCancelled(result.status())) return End(entry, std::move(result), lock);
  if (entry->cancellation.empty() && store_.folder() != nullptr) {
    MarkWaiting(entry->run);
    // Attempts are limited for a run that takes the server down, which this one did not.
    entry->run.set_attempts(attempts);
    if (dispatcher_ == nullptr) store_.tables().Update(entry->run).IgnoreError();
    entry->taken = false;
    return changed_.notify_all();
  }
  // The rest of the message says what the run had shown so far.
  End(entry,
      absl::CancelledError(
          absl::StrCat(entry->cancellation.empty() ? kServerStopped : entry->cancellation,
                       absl::StripPrefix(result.status().message(), kCancelled))),
      lock);
}

// Only this thread writes to a running entry's run and job, so it may read them without the lock.
absl::StatusOr<v1::Report> RunQueue::Execute(Entry& entry) {
  // On a full disk the attempt goes uncounted.
  store_.tables().Update(entry.run).IgnoreError();
  const auto show = [&](const v1::Progress& progress) {
    const Lock lock(mutex_);
    *entry.run.mutable_progress() = progress;
    entry.progressed = Clock::now();
    changed_.notify_all();
  };
  // A run that is left to the next server starts afresh there.
  const auto why_stopped = [&]() -> std::string {
    const Lock lock(mutex_);
    return entry.cancellation.empty() && store_.folder() == nullptr ? kServerStopped
                                                                    : entry.cancellation;
  };
  try {
    std::optional<Job> job = std::exchange(entry.job, std::nullopt);
    if (!job) {
      ASSIGN_OR_RETURN(job, host_.Plan(entry.request));
    }
    return host_.Execute(
        *job, entry.stop.get_token(),
        {show, std::bind_front(&RunStore::AddReproducer, &store_, entry.run.run_id()), why_stopped,
         std::bind_front(&RunStore::KeepFault, &store_, entry.run.run_id())});
  } catch (const std::exception& error) {
    return absl::ResourceExhaustedError(absl::StrCat("the server could not go on: ", error.what()));
  }
}

absl::StatusOr<v1::Report> RunQueue::Dispatch(Entry& entry) {
  const auto show = [&](const v1::Progress& progress, int attempt) {
    const Lock lock(mutex_);
    entry.progressed = Clock::now();
    if (entry.run.state() != v1::RUN_STATE_RUNNING) entry.began = entry.progressed;
    entry.run.set_state(v1::RUN_STATE_RUNNING);
    entry.run.set_attempts(std::max(entry.run.attempts(), attempt));
    *entry.run.mutable_progress() = progress;
    changed_.notify_all();
  };
  try {
    std::optional<Job> job = std::exchange(entry.job, std::nullopt);
    if (!job) {
      ASSIGN_OR_RETURN(job, PlanInTurn(entry.request));
    }
    return dispatcher_->Execute(entry.run.run_id(), entry.request, *std::move(job),
                                entry.stop.get_token(), show);
  } catch (const std::exception& error) {
    return absl::ResourceExhaustedError(absl::StrCat("the server could not go on: ", error.what()));
  }
}

void RunQueue::EnforceDeadlines(const std::stop_token& stop) {
  Lock lock(mutex_);
  const auto due = [&](const Entry& entry) { return DeadlineOf(entry).first; };
  const auto next_due = [&] {
    return entries_.empty() ? Clock::time_point::max()
                            : due(*std::ranges::min_element(entries_, {}, due));
  };
  while (!stop.stop_requested()) {
    const Clock::time_point awaited = next_due();
    if (awaited <= Clock::now()) {
      const auto entry = std::ranges::min_element(entries_, {}, due);
      Cancel(entry, DeadlineOf(*entry).second, lock);
    } else {
      changed_.wait_until(lock, stop, awaited, [&] { return next_due() != awaited; });
    }
  }
}

std::pair<RunQueue::Clock::time_point, std::string> RunQueue::DeadlineOf(const Entry& entry) const {
  std::pair<Clock::time_point, std::string> first = {Clock::time_point::max(), ""};
  if (!entry.cancellation.empty()) return first;
  const auto consider = [&](Clock::time_point from, Seconds limit, const char* flag) {
    first = std::min(first, {from + std::chrono::duration_cast<Clock::duration>(limit),
                             absl::StrCat(flag, " of ", limit.count(), " s passed")});
  };
  if (entry.request.has_deadline())
    consider(SubmissionTime(entry.run), Seconds(entry.request.deadline()), "its --deadline");
  if (limits_.longest_run && entry.run.state() == v1::RUN_STATE_RUNNING)
    consider(entry.began, *limits_.longest_run, "the server's --longest-run");
  return first;
}

RunQueue::Entry& RunQueue::Enqueue(const v1::Run& run, v1::Comparison request) {
  request.set_seed(run.comparison().seed());
  *request.mutable_hosts() = run.comparison().hosts();
  entries_.push_back({.run = run, .request = std::move(request)});
  changed_.notify_all();
  return entries_.back();
}

RunQueue::Entries::iterator RunQueue::Find(const std::string& run_id) {
  return std::ranges::find_if(entries_,
                              [&](const Entry& entry) { return entry.run.run_id() == run_id; });
}

void RunQueue::Cancel(Entries::iterator entry, const std::string& reason, Lock& lock) {
  if (entry->cancellation.empty()) entry->cancellation = reason;
  entry->stop.request_stop();
  if (!std::exchange(entry->taken, true)) End(entry, absl::CancelledError(reason), lock);
}

void RunQueue::End(Entries::iterator entry, absl::StatusOr<v1::Report> result, Lock& lock) {
  v1::Run run = entry->run;
  lock.unlock();
  Record(std::move(run), std::move(result));
  lock.lock();
  entries_.erase(entry);
  changed_.notify_all();
}

void RunQueue::Record(v1::Run run, absl::StatusOr<v1::Report> result) {
  // A race that was met before a restart, or on a host that then vanished, may not come again.
  if (std::optional<v1::Report> fault = store_.LoadFault(run.run_id()))
    result = WithEarlierFault(*std::move(fault), run, std::move(result));
  v1::Report* const report = result.ok() ? &*result : nullptr;
  if (report != nullptr) {
    report->set_run_id(run.run_id());
    // A dispatcher may have merged the reports of several hosts.
    ApplyGate(*report);
  }
  MarkEnded(result, run);
  if (const absl::Status saved = store_.End(run, report); !saved.ok()) {
    std::cerr << "zooparity: run " << run.run_id()
              << " is kept in memory for now: " << saved.message() << "\n";
  }
  on_end_(run, report);
}

}  // namespace zooparity
