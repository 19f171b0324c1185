#include "server/fleet/roster.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/json.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/fleet/equipment.h"
#include "server/fleet/protocol.h"

namespace zooparity::fleet {
namespace {

constexpr int kFileFormatVersion = 1;

}  // namespace

absl::Status Roster::Load() {
  ASSIGN_OR_RETURN(const std::string json, store_->Load());
  KnownHosts known;
  RETURN_IF_ERROR(At(store_->place(), FromJson(json, known)));
  if (known.format_version() > kFileFormatVersion)
    return Refusal(store_->place(), ": only a later release of zooparity reads its format");
  const std::lock_guard lock(mutex_);
  for (const v1::Host& host : known.hosts()) entries_[host.name()].known = host;
  gpu_backends_.insert(known.gpu_backends().begin(), known.gpu_backends().end());
  return absl::OkStatus();
}

KnownHosts Roster::Snapshot() const {
  KnownHosts known;
  known.set_format_version(kFileFormatVersion);
  for (const auto& [name, entry] : entries_) *known.add_hosts() = entry.known;
  known.mutable_gpu_backends()->Assign(gpu_backends_.begin(), gpu_backends_.end());
  return known;
}

// What it cannot save now is tried again at the next announcement.
absl::Status Roster::Save() {
  is_saved_ = false;
  ASSIGN_OR_RETURN(const std::string json, ToJson(Snapshot(), /*indented=*/false));
  RETURN_IF_ERROR(store_->Save(json));
  is_saved_ = true;
  return absl::OkStatus();
}

Instructions Roster::Hear(const Announcement& announcement) {
  Instructions instructions;
  instructions.set_protocol(kProtocol);
  if (announcement.protocol() != kProtocol) {
    instructions.set_refusal(absl::StrCat(
        "the agent speaks protocol ", announcement.protocol(), ", and the server (zooparity ",
        ProjectVersion(), ") protocol ", kProtocol, "; install the same release on both"));
    return instructions;
  }
  const std::string& name = announcement.host().name();
  // Another server is asking whether there is one.
  if (name.empty()) return instructions;

  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[name];
  if (announcement.started() < entry.last.started() && entry.SpokeWithin(lease_)) {
    instructions.set_refusal(
        absl::StrCat("a later agent has the name ", name, "; give each its own --name"));
    return instructions;
  }
  // An agent surveys its machine once.
  if (announcement.started() != entry.last.started() || !entry.heard) {
    Remember(announcement.host(), entry.known);
    gpu_backends_.insert(announcement.gpu_backends().begin(), announcement.gpu_backends().end());
    is_saved_ = false;
  }
  entry.last = announcement;
  entry.heard = Clock::now();
  // A full disk has its own alert.
  if (!is_saved_) Save().IgnoreError();
  instructions.set_drained(entry.known.drained());
  instructions.set_suspect(!entry.known.suspect_in().empty());
  return instructions;
}

void Roster::NoteDeafness() {
  const std::lock_guard lock(mutex_);
  listening_since_ = Clock::now();
  // NATS may be the store, and may come back without its files.
  is_saved_ = false;
}

absl::Status Roster::CheckServable(const Needs& needs) const {
  constexpr size_t kMostNamed = 3;
  const std::string lane = LaneOf(needs);
  const std::lock_guard lock(mutex_);
  if (Clock::now() - listening_since_ < patience_) return absl::OkStatus();
  std::map<std::string, std::vector<std::string>> hosts_by_reason;
  for (const std::string& name : needs.hosts()) {
    if (!entries_.contains(name)) hosts_by_reason["no such host has joined"].push_back(name);
  }
  for (const auto& [name, entry] : entries_) {
    const bool is_named = std::ranges::count(needs.hosts(), name) > 0;
    if (!needs.hosts().empty() && !is_named) continue;
    // One that has just died may have its task still, or be about to come back.
    if (!entry.SpokeWithin(std::max(patience_, lease_))) {
      if (is_named) hosts_by_reason["its agent is down"].push_back(name);
      continue;
    }
    if (!entry.last.declined().contains(lane)) return absl::OkStatus();
    hosts_by_reason[entry.last.declined().at(lane)].push_back(name);
  }
  // The caller knows which host it asked for.
  if (needs.hosts_size() == 1) return absl::UnavailableError(hosts_by_reason.begin()->first);
  std::vector<std::string> reasons;
  for (auto& [reason, hosts] : hosts_by_reason) {
    if (const size_t count = hosts.size(); count > kMostNamed) {
      hosts.resize(kMostNamed);
      absl::StrAppend(&hosts.back(), " and ", count - kMostNamed, " more");
    }
    reasons.push_back(absl::StrCat(absl::StrJoin(hosts, ", "), ": ", reason));
  }
  return absl::UnavailableError("no agent can serve the run: " +
                                (reasons.empty() ? "none is up" : absl::StrJoin(reasons, "; ")));
}

v1::Host Roster::Describe(const Entry& entry) const {
  v1::Host host = entry.heard ? entry.last.host() : entry.known;
  MarkLosses(entry.known, host);
  host.set_drained(entry.known.drained());
  host.set_suspect_in(entry.known.suspect_in());
  host.set_up(entry.SpokeWithin(lease_));
  host.set_busy_slots(host.up() ? entry.last.work_size() : 0);
  host.mutable_runs()->insert(entry.runs.begin(), entry.runs.end());
  return host;
}

std::vector<v1::Host> Roster::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Host> hosts;
  hosts.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) hosts.push_back(Describe(entry));
  return hosts;
}

KnownHosts Roster::Known() const {
  const std::lock_guard lock(mutex_);
  KnownHosts known = Snapshot();
  for (v1::Host& host : *known.mutable_hosts())
    host.set_up(entries_.at(host.name()).SpokeWithin(lease_));
  return known;
}

absl::StatusOr<v1::Host> Roster::Drain(const std::string& name, bool resume) {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end())
    return absl::NotFoundError(
        absl::StrCat("there is no host '", name, "'; see `zooparity hosts list`"));
  Entry& entry = found->second;
  // A host that is resumed after a repair must still have all that it had before.
  if (resume && entry.SpokeWithin(lease_) && !entry.known.drained() &&
      entry.known.suspect_in().empty()) {
    entry.known.Clear();
    Remember(entry.last.host(), entry.known);
  }
  entry.known.set_drained(!resume);
  if (resume) {
    entry.known.clear_suspect_in();
    // Its reasons may have changed with this.
    entry.last.clear_declined();
  }
  RETURN_IF_ERROR(Save());
  return Describe(entry);
}

void Roster::Count(const std::string& run_id, const v1::HostResult& result) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(result.host());
  if (entry == entries_.end()) return;
  ++entry->second.runs[Name(result.verdict())];
  if (!result.suspect()) return;
  entry->second.known.set_suspect_in(run_id);
  // The report says so too, and a full disk has its own alert.
  Save().IgnoreError();
}

}  // namespace zooparity::fleet
