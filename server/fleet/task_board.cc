#include "server/fleet/task_board.h"

#include <algorithm>
#include <functional>
#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/fleet/protocol.h"

namespace zooparity::fleet {
namespace {

using Clock = std::chrono::steady_clock;

}  // namespace

TaskBoard::TaskBoard(const Nats& nats, Roster& roster, Roster::Seconds lease)
    : nats_(nats),
      queue_(nats),
      roster_(roster),
      lease_(lease),
      keeper_(std::bind_front(&TaskBoard::Keep, this)) {}

void TaskBoard::Post(Task task, Needs needs, Watch& watch) {
  std::string lane = LaneOf(needs);
  const Lock lock(mutex_);
  tasks_.push_back({std::move(task), std::move(needs), std::move(lane), &watch});
  has_new_ = true;
  posted_.notify_one();
}

void TaskBoard::Withdraw(const Watch& watch) {
  const Lock lock(mutex_);
  tasks_.remove_if([&](const Posted& posted) { return posted.watch == &watch; });
}

TaskBoard::News TaskBoard::Await(Watch& watch, const std::stop_token& stop) {
  Lock lock(mutex_);
  watch.changed_.wait(lock, stop, [&] { return !watch.outcomes_.empty() || watch.work_; });
  return {std::exchange(watch.outcomes_, {}), std::exchange(watch.work_, std::nullopt)};
}

bool TaskBoard::Show(const std::string& host, Announcement::Work work) {
  work.mutable_progress()->set_activity(
      absl::StrCat("on ", host, ": ", work.progress().activity()));
  const Lock lock(mutex_);
  const auto posted = Find(work.task());
  if (posted == tasks_.end()) return false;
  posted->worked_on = Clock::now();
  // The same again is no progress.
  if (const std::string news = work.SerializeAsString();
      std::exchange(posted->last_news, news) != news) {
    posted->watch->work_ = std::move(work);
    posted->watch->changed_.notify_one();
  }
  return true;
}

bool TaskBoard::Complete(const std::string& task, Outcome outcome) {
  const Lock lock(mutex_);
  const auto posted = Find(task);
  if (posted == tasks_.end()) return false;
  Finish(posted, std::move(outcome));
  return true;
}

std::list<TaskBoard::Posted>::iterator TaskBoard::Find(const std::string& task) {
  return std::ranges::find_if(tasks_,
                              [&](const Posted& posted) { return posted.task.id() == task; });
}

std::list<TaskBoard::Posted>::iterator TaskBoard::Finish(std::list<Posted>::iterator posted,
                                                         Outcome outcome) {
  posted->watch->outcomes_[posted->task.id()] = std::move(outcome);
  posted->watch->changed_.notify_one();
  return tasks_.erase(posted);
}

void TaskBoard::Keep(const std::stop_token& stop) {
  Clock::time_point mended = Clock::now();
  uint64_t reconnections = 0;
  while (!stop.stop_requested()) {
    Lock lock(mutex_);
    posted_.wait_for(lock, stop, kBeat, [this] { return has_new_; });
    has_new_ = false;
    // NATS may have come back without its files. What it still has, it will not take twice.
    const uint64_t count = nats_.reconnections();
    const bool was_away = std::exchange(reconnections, count) != count;
    if (was_away || Clock::now() - mended > 2 * lease_) {
      mended = Clock::now();
      open_lanes_.clear();
      for (Posted& posted : tasks_) posted.is_queued = false;
    }
    lock.unlock();

    if (was_away || !nats_.health().ok()) roster_.NoteDeafness();
    NoteQueueing(QueueNew());
    CallAgents();
    GiveUpOnUnservable();
  }
}

absl::Status TaskBoard::QueueNew() {
  while (true) {
    Lock lock(mutex_);
    const auto next = std::ranges::find(tasks_, false, &Posted::is_queued);
    if (next == tasks_.end()) return absl::OkStatus();
    // It may be withdrawn meanwhile.
    const auto [lane, task] = std::pair(next->lane, next->task);
    lock.unlock();

    if (open_lanes_.empty()) RETURN_IF_ERROR(queue_.Create());
    if (open_lanes_.insert(lane).second) RETURN_IF_ERROR(queue_.OpenLane(lane, lease_));
    RETURN_IF_ERROR(queue_.Put(lane, task));

    lock.lock();
    if (const auto posted = Find(task.id()); posted != tasks_.end()) posted->is_queued = true;
  }
}

// NATS may be connected and still take no task, as when it has come back without JetStream.
void TaskBoard::NoteQueueing(const absl::Status& queued) {
  if (!queued.ok()) open_lanes_.clear();
  // The connection reports its own troubles.
  if (!queued.ok() && !nats_.health().ok()) return;
  const Lock lock(mutex_);
  if (queued.ok() == queueing_.ok()) return;
  queueing_ = queued.ok() ? queued
                          : absl::UnavailableError(absl::StrCat("NATS's JetStream takes no tasks: ",
                                                                Printable(queued.message())));
  std::cerr << (queued.ok() ? "zooparity: no task waits for JetStream any more\n"
                            : absl::StrCat("zooparity: ", queueing_.message(), "; trying again\n"));
}

absl::Status TaskBoard::health() const {
  RETURN_IF_ERROR(nats_.health());
  const Lock lock(mutex_);
  return queueing_;
}

void TaskBoard::CallAgents() {
  Call call;
  call.set_protocol(kProtocol);
  std::set<std::string> listed;
  Lock lock(mutex_);
  for (const Posted& posted : tasks_) {
    if (listed.insert(posted.lane).second) *call.add_lanes() = posted.needs;
  }
  lock.unlock();
  nats_.Publish(kCallSubject, call);
}

void TaskBoard::GiveUpOnUnservable() {
  std::map<std::string, absl::Status> by_lane;
  const Lock lock(mutex_);
  for (auto posted = tasks_.begin(); posted != tasks_.end();) {
    if (!by_lane.contains(posted->lane))
      by_lane[posted->lane] = roster_.CheckServable(posted->needs);
    const absl::Status& servable = by_lane[posted->lane];
    if (servable.ok() || Clock::now() - posted->worked_on < lease_) {
      ++posted;
      continue;
    }
    Outcome outcome;
    if (posted->needs.hosts_size() == 1) outcome.set_host(posted->needs.hosts(0));
    outcome.set_code(servable.raw_code());
    outcome.set_message(std::string(servable.message()));
    posted = Finish(posted, std::move(outcome));
  }
}

}  // namespace zooparity::fleet
