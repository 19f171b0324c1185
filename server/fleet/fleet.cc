#include "server/fleet/fleet.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/engine/plan/memory.h"
#include "server/engine/request/request.h"
#include "server/fleet/dispatch.h"
#include "server/fleet/protocol.h"
#include "server/fleet/targets.h"

namespace zooparity::fleet {
namespace {

std::string RunOf(const std::string& task) { return task.substr(0, task.find('-')); }

Needs NeedsOf(const Job& job) {
  Needs needs;
  for (const std::string& side : job.request.backends()) {
    if (!TracePath(side)) needs.add_sides(side);
  }
  needs.set_kind(job.request.host_kind());
  // Coarsely, so that like runs share a lane.
  constexpr int64_t kGrain = 64 << 20;
  needs.set_memory_bytes(static_cast<int64_t>(std::min(std::ceil(NeededBytes(job) / kGrain), 1e9)) *
                         kGrain);
  return needs;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Fleet>> Fleet::Open(const Options& options, RunStore& store,
                                                   ChunkStore& chunks) {
  if (options.lease < 6 * kBeat) return Refusal("--lease must be at least 3 seconds");
  ASSIGN_OR_RETURN(std::unique_ptr<Nats> nats, Nats::Connect(options.queue, "zooparity serve"));
  if (Instructions rivals; nats->Ask(kAnnounceSubject, Announcement(), rivals, 2 * kBeat).ok())
    return Refusal("another zooparity server uses ", options.queue.url,
                   "; each needs a NATS account of its own");
  if (const absl::Status created = WorkQueue(*nats).Create(); !created.ok())
    return At("NATS at " + options.queue.url + " needs JetStream (nats-server -js)", created);
  std::unique_ptr<Fleet> fleet(new Fleet(options, std::move(nats), store, chunks));
  RETURN_IF_ERROR(fleet->roster_.Load());
  RETURN_IF_ERROR(fleet->Listen());
  return fleet;
}

Fleet::Fleet(const Options& options, std::unique_ptr<Nats> nats, RunStore& store,
             ChunkStore& chunks)
    : nats_(std::move(nats)),
      store_(store),
      chunks_(chunks),
      roster_(options.lease, options.agent_wait,
              store.folder() == nullptr
                  ? RosterStore::InJetStream(*nats_)
                  : RosterStore::InFile(store.folder()->path() / "hosts.json")),
      board_(*nats_, roster_, options.lease) {}

absl::Status Fleet::Listen() {
  ASSIGN_OR_RETURN(
      listeners_.emplace_back(),
      nats_->Serve<Announcement>(kAnnounceSubject, std::bind_front(&Fleet::Hear, this)));
  ASSIGN_OR_RETURN(listeners_.emplace_back(),
                   nats_->Serve<Piece>(kDeliverSubject, std::bind_front(&Fleet::Receive, this)));
  ASSIGN_OR_RETURN(listeners_.emplace_back(),
                   nats_->Serve<Piece>(kFetchSubject, std::bind_front(&Fleet::Give, this)));
  return absl::OkStatus();
}

v1::ListHostsResponse Fleet::ListHosts() const {
  v1::ListHostsResponse response;
  response.set_has_fleet(true);
  response.set_connected(health().ok());
  for (v1::Host& host : roster_.List()) *response.add_hosts() = std::move(host);
  return response;
}

absl::Status Fleet::ChooseHosts(v1::Comparison& request) {
  if (!request.each_host() || !request.hosts().empty()) return absl::OkStatus();
  // Agents that are running, and that a new server has never heard of, have spoken by then.
  std::this_thread::sleep_until(opened_ + 3 * kBeat);
  for (const std::string& host : HostsFor(request, roster_.Known())) request.add_hosts(host);
  if (!request.hosts().empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("no host can run these sides; see `zooparity hosts list`");
}

absl::StatusOr<v1::Report> Fleet::Execute(const std::string& run_id, const v1::Comparison& request,
                                          Job job, const std::stop_token& stop,
                                          const OnProgress& on_progress) {
  Dispatch::Run run{run_id, request, job.request, NeedsOf(job), stop, on_progress};
  *run.whole.mutable_hosts() = request.hosts();
  // A run that waits holds no files and no memory.
  job = {};
  ASSIGN_OR_RETURN(v1::Report report, Dispatch(std::move(run), board_, roster_, store_).Execute());
  for (const v1::HostResult& result : report.hosts()) roster_.Count(run_id, result);
  return report;
}

bool Fleet::IsWanted(const std::string& task) const {
  const absl::StatusOr<v1::Run> run = store_.Load(RunOf(task));
  if (!run.ok()) return !absl::IsNotFound(run.status());
  return !run->has_ended() && !store_.tables().LoadPart(RunOf(task), task).ok();
}

Instructions Fleet::Hear(const Announcement& announcement) {
  Instructions instructions = roster_.Hear(announcement);
  if (!instructions.refusal().empty()) return instructions;
  for (const Announcement::Work& work : announcement.work()) {
    if (work.has_fault() && IsWanted(work.task()))
      store_.KeepFault(RunOf(work.task()), work.fault());
    // Right after a start, a task may be wanted and not on the board yet.
    if (!board_.Show(announcement.host().name(), work) && !IsWanted(work.task()))
      instructions.add_unwanted(work.task());
  }
  return instructions;
}

Receipt Fleet::Receive(const Piece& piece) {
  auto& [task, bytes] = arriving_[piece.sender()];
  if (task != piece.name() || piece.offset() == 0) bytes.clear();
  task = piece.name();
  if (piece.offset() == std::ssize(bytes)) bytes += piece.data();

  Receipt receipt;
  if (std::ssize(bytes) < piece.total()) {
    receipt.set_offset(std::ssize(bytes));
    return receipt;
  }
  if (Outcome outcome; !IsWanted(task)) {
    receipt.set_done(true);
  } else if (outcome.ParseFromString(bytes)) {
    // On a full disk it is enough that the run's own thread has it.
    const bool stored = store_.AddPart(RunOf(task), task, bytes).ok();
    receipt.set_done(board_.Complete(task, std::move(outcome)) || stored);
  }
  arriving_.erase(piece.sender());
  return receipt;
}

Piece Fleet::Give(Piece wanted) const {
  const absl::StatusOr<std::string> chunk = chunks_.Get(wanted.name());
  if (chunk.ok()) {
    wanted.set_total(std::ssize(*chunk));
    wanted.set_data(
        chunk->substr(std::clamp<int64_t>(wanted.offset(), 0, wanted.total()), kPieceBytes));
  } else {
    wanted.set_error(std::string(chunk.status().message()));
  }
  return wanted;
}

}  // namespace zooparity::fleet
