#include "server/fleet/agent.h"

#include <unistd.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "core/base/machine_memory.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/request/request.h"
#include "server/fleet/agent_link.h"
#include "server/fleet/equipment.h"
#include "server/fleet/protocol.h"

namespace zooparity::fleet {
namespace {

// A GPU that was busy or lost may come back.
constexpr std::chrono::minutes kObstacleMemory(1);

std::string MachineName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

Survey SurveyFor(const Agent::Options& options) {
  Survey survey = SurveyMachine();
  v1::Host& host = survey.host;
  const auto gpu =
      std::ranges::find_if(host.gpus(), [](const std::string& name) { return name != kLostGpu; });
  host.set_name(Printable(options.name.empty() ? MachineName() : options.name));
  host.set_kind(Printable(!options.kind.empty()      ? options.kind
                          : gpu == host.gpus().end() ? "cpu"
                                                     : *gpu));
  host.set_zooparity_version(ProjectVersion());
  host.set_slots(options.slots.value_or(std::max(host.gpus_size(), 1)));
  host.set_memory_bytes(options.slot.host.memory_bytes.value_or(
      static_cast<int64_t>(ReadMemory().total) / host.slots()));
  return survey;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Agent>> Agent::Start(const Options& options,
                                                    std::function<void()> on_refusal) {
  constexpr int kMostSlots = 64;
  if (options.slots > kMostSlots) return Refusal("--slots can be at most ", kMostSlots);
  ASSIGN_OR_RETURN(std::unique_ptr<Nats> nats, Nats::Connect(options.queue, "zooparity agent"));
  std::unique_ptr<Agent> agent(
      new Agent(std::move(nats), SurveyFor(options), std::move(on_refusal)));
  if (options.cache) {
    ASSIGN_OR_RETURN(agent->folder_, StateFolder::Claim(*options.cache));
  }
  ASSIGN_OR_RETURN(agent->cache_, ChunkStore::Open(options.cache, options.cache_bytes));
  const int gpus = agent->host_.gpus_size(), runners = agent->host_.slots();
  for (int slot = 0; slot < std::max(runners, gpus); ++slot) {
    agent->slots_.emplace_back(options.slot, FileSources{*agent->cache_, options.data_roots},
                               gpus > 1 ? std::optional(slot % gpus) : std::nullopt);
  }
  agent->Announce();
  RETURN_IF_ERROR(agent->refusal());

  ASSIGN_OR_RETURN(
      agent->threads_.emplace_back(),
      agent->nats_->Serve<Call>(kCallSubject, std::bind_front(&Agent::Hear, agent.get())));
  agent->threads_.emplace_back(std::bind_front(&Agent::Beat, agent.get()));
  for (int runner = 0; runner < runners; ++runner)
    agent->threads_.emplace_back(std::bind_front(&Agent::Work, agent.get(), runner));
  return agent;
}

Agent::~Agent() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

absl::Status Agent::refusal() {
  const Lock lock(mutex_);
  return refusal_;
}

void Agent::Drain(std::chrono::duration<double> patience) {
  Lock lock(mutex_);
  is_leaving_ = true;
  changed_.wait_for(lock, patience, [this] { return held_.empty(); });
}

Receipt Agent::Hear(const Call& call) {
  const Lock lock(mutex_);
  call_ = call.protocol() == kProtocol ? call : Call();
  ++calls_;
  changed_.notify_all();
  return {};
}

bool Agent::IsForOthers(const Needs& needs) const {
  return !needs.hosts().empty() && std::ranges::count(needs.hosts(), host_.name()) == 0;
}

std::optional<int> Agent::SlotFor(const Needs& needs, int runner) const {
  if (!needs.has_gpu()) return runner;
  for (int slot = runner; slot < std::ssize(slots_) && needs.gpu() < host_.gpus_size();
       slot += host_.slots()) {
    if (slot % host_.gpus_size() == needs.gpu()) return slot;
  }
  return std::nullopt;
}

std::string Agent::ReasonToDecline(const Needs& needs) const {
  if (needs.has_gpu() && needs.gpu() >= host_.gpus_size())
    return absl::StrCat("the GPU is gone; its agent finds ", host_.gpus_size());
  if (!needs.kind().empty() && needs.kind() != host_.kind()) return "of the kind " + host_.kind();
  if (is_drained_ && needs.hosts().empty()) return "drained";
  if (needs.memory_bytes() > host_.memory_bytes())
    return absl::StrCat("it has ", host_.memory_bytes() >> 20,
                        " MiB of memory for a run, and this needs ", needs.memory_bytes() >> 20);
  // One GPU of several may be lost.
  const std::string lane = LaneOf(needs);
  std::string reason;
  for (int runner = 0; runner < host_.slots(); ++runner) {
    const std::optional<int> slot = SlotFor(needs, runner);
    if (!slot) continue;
    const auto obstacle = obstacles_.find({lane, *slot});
    if (obstacle == obstacles_.end() || obstacle->second.reason.empty()) return "";
    reason = obstacle->second.reason;
  }
  return reason;
}

void Agent::Announce() {
  const std::lock_guard announcing(announcing_);
  Announcement announcement;
  announcement.set_protocol(kProtocol);
  *announcement.mutable_host() = host_;
  announcement.set_started(started_);
  announcement.mutable_gpu_backends()->Assign(gpu_backends_.begin(), gpu_backends_.end());
  Lock lock(mutex_);
  for (const Needs& needs : call_.lanes()) {
    if (IsForOthers(needs)) continue;
    if (const std::string reason = ReasonToDecline(needs); !reason.empty())
      (*announcement.mutable_declined())[LaneOf(needs)] = reason;
  }
  for (const Held& held : held_) {
    queue_.Renew(held.lease);
    Announcement::Work& work = *announcement.add_work();
    work.set_task(held.lease.task.id());
    work.set_attempt(held.lease.attempt);
    *work.mutable_progress() = held.progress;
    if (held.fault) *work.mutable_fault() = *held.fault;
  }
  lock.unlock();

  Instructions instructions;
  if (!nats_->Ask(kAnnounceSubject, announcement, instructions, 2 * kBeat).ok()) return;

  lock.lock();
  is_admitted_ = instructions.protocol() == kProtocol && instructions.refusal().empty();
  is_drained_ = instructions.drained();
  is_suspect_ = instructions.suspect();
  for (Held& held : held_) {
    held.is_unwanted |= std::ranges::count(instructions.unwanted(), held.lease.task.id()) > 0;
    if (held.is_unwanted) held.stop.request_stop();
  }
  if (is_admitted_ || !refusal_.ok()) return;
  refusal_ = Refusal("the server refuses this agent: ", Printable(instructions.refusal()));
  on_refusal_();
}

void Agent::Beat(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    Announce();
    Lock lock(mutex_);
    std::erase_if(obstacles_, [](const auto& named) {
      return Clock::now() - named.second.seen > kObstacleMemory;
    });
    changed_.wait_for(lock, stop, kBeat, [] { return false; });
  }
}

bool Agent::CanServe(const Needs& needs, int slot) {
  if (IsForOthers(needs)) return false;
  const std::pair key(LaneOf(needs), slot);
  Lock lock(mutex_);
  if (!is_admitted_ || is_leaving_ || !ReasonToDecline(needs).empty()) return false;
  if (obstacles_.contains(key)) return obstacles_[key].reason.empty();
  lock.unlock();
  const std::string reason = slots_[slot].ObstacleTo(needs.sides());
  lock.lock();
  obstacles_[key] = {reason, Clock::now()};
  return reason.empty();
}

void Agent::Work(int runner, const std::stop_token& stop) {
  for (int64_t answered = 0; !stop.stop_requested();) {
    Lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return calls_ != answered; })) return;
    answered = calls_;
    const Call call = call_;
    lock.unlock();
    for (const Needs& needs : call.lanes()) {
      const std::optional<int> slot = SlotFor(needs, runner);
      if (!slot || !CanServe(needs, *slot)) continue;
      const std::optional<WorkQueue::Lease> lease = queue_.Take(LaneOf(needs));
      if (lease) Carry(*lease, *slot, stop);
      // The machine's memory is shared out among the runners only.
      if (*slot != runner) slots_[*slot].Vacate();
      if (!lease) continue;
      // More may be waiting.
      answered = 0;
      break;
    }
  }
}

void Agent::Carry(const WorkQueue::Lease& lease, int slot, const std::stop_token& stop) {
  Lock lock(mutex_);
  const auto held = held_.insert(held_.end(), {lease});
  held->progress.set_activity("fetching its files");
  std::stop_source source = held->stop;
  lock.unlock();
  const std::stop_callback relay(stop, [&source] { source.request_stop(); });
  const auto announce_fault = [&](v1::Report report) {
    // A reproducer reaches the server only with the outcome.
    for (v1::Finding& finding : *report.mutable_findings()) finding.clear_reproducer();
    absl::StrAppend(report.mutable_reason(), "; on ", host_.name());
    const Lock announcing(mutex_);
    held->fault = std::move(report);
  };
  const auto show = [&](const v1::Progress& progress) {
    const Lock showing(mutex_);
    held->progress = progress;
  };
  // It may have been cancelled while it waited.
  Announce();
  v1::Comparison request = lease.task.request();
  lock.lock();
  const bool distrusts_gpu = is_suspect_ && request.judge() != kJudgeOnCpu;
  lock.unlock();
  if (distrusts_gpu) request.set_judge(kJudgeOnCpu);

  Outcome outcome;
  outcome.set_host(host_.name());
  outcome.set_kind(host_.kind());
  outcome.set_attempt(lease.attempt);
  absl::Status ran = lease.attempt > kMostAttempts
                         ? absl::AbortedError(absl::StrCat("its agent vanished during each of ",
                                                           kMostAttempts, " attempts"))
                         : FetchUploads(*nats_, request, *cache_, source.get_token());
  if (ran.ok() && !source.stop_requested())
    ran = slots_[slot].Run(std::move(request), source.get_token(),
                           {.progress = show, .fault = announce_fault}, outcome);
  if (distrusts_gpu && outcome.has_report())
    outcome.mutable_report()->add_notes(host_.name() + " is suspect, so its CPU judged.");
  outcome.set_code(ran.raw_code());
  outcome.set_message(Printable(ran.message()));
  const bool delivered = Deliver(*nats_, absl::StrCat(host_.name(), "/", slot), lease.task.id(),
                                 outcome, source.get_token())
                             .ok();

  lock.lock();
  if (delivered || held->is_unwanted) {
    queue_.Finish(lease);
  } else {
    queue_.GiveBack(lease);
  }
  held_.erase(held);
  changed_.notify_all();
}

}  // namespace zooparity::fleet
