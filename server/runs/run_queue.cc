#include "server/runs/run_queue.h"

#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <iostream>
#include <random>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "proto/names.h"
#include "proto/status_macros.h"
#include "server/comparison/compare.h"

namespace zooparity {
namespace {

using google::protobuf::util::TimeUtil;

constexpr const char* kServerStopped = "the server stopped before the run ended";

std::string NewRunId() {
  std::random_device entropy;
  return absl::StrFormat("%08x%08x", entropy(), entropy());
}

void MarkEnded(v1::RunState state, absl::string_view reason, v1::Run& run) {
  run.set_state(state);
  run.set_reason(Printable(reason));
  run.clear_progress();
  *run.mutable_ended() = TimeUtil::GetCurrentTime();
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunQueue>> RunQueue::Create(RunStore& store, WorkerPool& pool,
                                                           FileSources files, OnEnd on_end) {
  ASSIGN_OR_RETURN(std::vector<v1::Run> abandoned, store.ListUnended());
  for (v1::Run& run : abandoned) {
    MarkEnded(v1::RUN_STATE_CANCELLED, kServerStopped, run);
    RETURN_IF_ERROR(store.Save(run));
  }
  return std::unique_ptr<RunQueue>(new RunQueue(store, pool, std::move(files), std::move(on_end)));
}

RunQueue::RunQueue(RunStore& store, WorkerPool& pool, FileSources files, OnEnd on_end)
    : store_(store),
      pool_(pool),
      files_(std::move(files)),
      on_end_(std::move(on_end)),
      thread_(std::bind_front(&RunQueue::Work, this)) {}

absl::StatusOr<Job> RunQueue::Plan(const v1::Comparison& request) {
  ASSIGN_OR_RETURN(const RequestFiles files, RequestFiles::Of(request, files_));
  return PlanJob(request, pool_.catalog(), files);
}

absl::StatusOr<v1::Run> RunQueue::Submit(const v1::Comparison& request) {
  // Planned here only to refuse it at once: a waiting run holds no files and no memory.
  ASSIGN_OR_RETURN(const Job job, Plan(request));
  v1::Run run;
  run.set_run_id(NewRunId());
  run.set_state(v1::RUN_STATE_QUEUED);
  run.mutable_progress()->set_activity("waiting for its turn");
  *run.mutable_comparison() = job.request;
  *run.mutable_submitted() = TimeUtil::GetCurrentTime();

  const std::lock_guard lock(mutex_);
  if (stopped_) return absl::UnavailableError("the server is stopping");
  if (entries_.size() >= kMostWaiting) {
    return absl::ResourceExhaustedError(absl::StrCat(kMostWaiting, " runs are waiting already"));
  }
  RETURN_IF_ERROR(store_.Save(run));
  entries_.push_back({.run = run, .request = request});
  entries_.back().request.set_seed(job.request.seed());
  changed_.notify_all();
  return run;
}

absl::StatusOr<v1::Run> RunQueue::Get(const std::string& run_id) {
  const std::lock_guard lock(mutex_);
  return Current(run_id);
}

absl::StatusOr<v1::Report> RunQueue::GetReport(const std::string& run_id) {
  std::unique_lock lock(mutex_);
  ASSIGN_OR_RETURN(const v1::Run run, Current(run_id));
  if (run.state() != v1::RUN_STATE_FINISHED) {
    return absl::FailedPreconditionError(
        absl::StrCat("run ", run_id, " has no report: it is ", Name(run.state())));
  }
  if (const auto found = unsaved_.find(run_id); found != unsaved_.end())
    return found->second.second;
  lock.unlock();
  return store_.LoadReport(run_id);
}

absl::StatusOr<std::vector<v1::Run>> RunQueue::List(const std::string& after, int count) {
  const std::lock_guard lock(mutex_);
  ASSIGN_OR_RETURN(std::vector<v1::Run> runs, store_.List(after, count));
  for (v1::Run& run : runs) {
    if (run.has_ended()) continue;
    ASSIGN_OR_RETURN(run, Current(run.run_id()));
  }
  return runs;
}

absl::StatusOr<v1::Run> RunQueue::Cancel(const std::string& run_id) {
  std::unique_lock lock(mutex_);
  if (const auto entry = Find(run_id); entry != entries_.end()) {
    entry->stop.request_stop();
    if (entry->run.state() == v1::RUN_STATE_QUEUED) End(entry, absl::CancelledError("cancelled"));
    changed_.wait(lock, [&] { return Find(run_id) == entries_.end(); });
  }
  return Current(run_id);
}

absl::StatusOr<v1::Run> RunQueue::AwaitChange(const v1::Run& seen,
                                              std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, patience, [&] {
    const auto entry = Find(seen.run_id());
    return entry == entries_.end() || entry->run.SerializeAsString() != seen.SerializeAsString();
  });
  return Current(seen.run_id());
}

void RunQueue::Stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  for (Entry& entry : entries_) entry.stop.request_stop();
  changed_.wait(lock, [&] { return entries_.empty(); });
}

void RunQueue::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !entries_.empty(); })) {
    Entry& entry = entries_.front();
    entry.run.set_state(v1::RUN_STATE_RUNNING);
    lock.unlock();
    absl::StatusOr<v1::Report> result = Execute(entry);
    lock.lock();
    End(entries_.begin(), std::move(result));
  }
}

// Only this thread writes to a running entry, so it may read one without the lock.
absl::StatusOr<v1::Report> RunQueue::Execute(Entry& entry) {
  if (entry.stop.stop_requested()) return absl::CancelledError("cancelled");
  try {
    ASSIGN_OR_RETURN(const Job job, Plan(entry.request));
    const auto show = [&](const v1::Progress& progress) {
      const std::lock_guard lock(mutex_);
      *entry.run.mutable_progress() = progress;
      changed_.notify_all();
    };
    return Compare(job, pool_, entry.stop.get_token(),
                   {show, std::bind_front(&RunStore::SaveReproducer, &store_, entry.run.run_id())});
  } catch (const std::exception& error) {
    return absl::ResourceExhaustedError(absl::StrCat("the server could not go on: ", error.what()));
  }
}

void RunQueue::End(Entries::iterator entry, absl::StatusOr<v1::Report> result) {
  v1::Run& run = entry->run;
  if (result.ok()) {
    result->set_run_id(run.run_id());
    run.set_verdict(result->verdict());
    MarkEnded(v1::RUN_STATE_FINISHED, result->reason(), run);
  } else if (absl::IsInvalidArgument(result.status())) {
    MarkEnded(v1::RUN_STATE_REFUSED, result.status().message(), run);
  } else {
    MarkEnded(v1::RUN_STATE_CANCELLED, stopped_ ? kServerStopped : result.status().message(), run);
  }

  const v1::Report* const report = result.ok() ? &*result : nullptr;
  if (const absl::Status saved = store_.Save(run, report); !saved.ok()) {
    std::cerr << "zooparity: run " << run.run_id() << " is kept in memory only: " << saved.message()
              << "\n";
    unsaved_[run.run_id()] = {run, result.value_or(v1::Report())};
  }
  on_end_(run, report);
  entries_.erase(entry);
  changed_.notify_all();
}

RunQueue::Entries::iterator RunQueue::Find(const std::string& run_id) {
  return std::ranges::find_if(entries_,
                              [&](const Entry& entry) { return entry.run.run_id() == run_id; });
}

absl::StatusOr<v1::Run> RunQueue::Current(const std::string& run_id) {
  if (const auto entry = Find(run_id); entry != entries_.end()) return entry->run;
  if (const auto found = unsaved_.find(run_id); found != unsaved_.end()) return found->second.first;
  return store_.Load(run_id);
}

}  // namespace zooparity
