#include "server/fleet/roster.h"

#include <algorithm>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "models/files/refusal.h"
#include "models/files/staged_file.h"
#include "models/files/text_file.h"
#include "proto/json.h"
#include "proto/names.h"
#include "proto/status_macros.h"
#include "server/fleet/protocol.h"

namespace zooparity::fleet {
namespace {

constexpr int kFileFormatVersion = 1;
// So long a host that has gone is still listed, unless it is marked.
constexpr std::chrono::days kMemory(1);

bool IsMarked(const v1::Host& host) { return host.drained() || !host.suspect_in().empty(); }

}  // namespace

absl::Status Roster::Load() {
  if (std::error_code absent; !file_ || !std::filesystem::exists(*file_, absent))
    return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::string json, ReadText(*file_));
  MarkedHosts marked;
  RETURN_IF_ERROR(At(file_->native(), FromJson(json, marked)));
  if (marked.format_version() > kFileFormatVersion)
    return Refusal(file_->native(), ": only a later release of zooparity reads its format");
  const std::lock_guard lock(mutex_);
  for (const v1::Host& host : marked.hosts()) {
    Entry& entry = entries_[host.name()];
    *entry.last.mutable_host() = host;
    entry.heard = Clock::now() - kMemory;
  }
  return absl::OkStatus();
}

absl::Status Roster::Save() const {
  if (!file_) return absl::OkStatus();
  MarkedHosts marked;
  marked.set_format_version(kFileFormatVersion);
  for (const auto& [name, entry] : entries_) {
    if (!IsMarked(entry.last.host())) continue;
    v1::Host& host = *marked.add_hosts();
    host.set_name(name);
    host.set_drained(entry.last.host().drained());
    host.set_suspect_in(entry.last.host().suspect_in());
  }
  ASSIGN_OR_RETURN(const std::string json, ToJson(marked));
  ASSIGN_OR_RETURN(const std::unique_ptr<StagedFile> staged, StagedFile::Create(*file_));
  RETURN_IF_ERROR(staged->file().Append(json));
  RETURN_IF_ERROR(staged->Seal());
  return staged->Publish();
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

  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[name];
  if (announcement.started() < entry.last.started() && now - entry.heard < lease_) {
    instructions.set_refusal(
        absl::StrCat("a later agent has the name ", name, "; give each its own --name"));
    return instructions;
  }
  const v1::Host before = entry.last.host();
  entry = {announcement, now};
  v1::Host& host = *entry.last.mutable_host();
  host.set_drained(before.drained());
  host.set_suspect_in(before.suspect_in());
  *host.mutable_runs() = before.runs();
  host.set_busy_slots(announcement.work_size());
  instructions.set_drained(host.drained());
  std::erase_if(entries_, [now](const auto& named) {
    return now - named.second.heard > kMemory && !IsMarked(named.second.last.host());
  });
  return instructions;
}

void Roster::NoteDeafness() {
  const std::lock_guard lock(mutex_);
  listening_since_ = Clock::now();
}

absl::Status Roster::CheckServable(const Needs& needs) const {
  constexpr size_t kMostNamed = 3;
  const std::string lane = LaneOf(needs);
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  if (now - listening_since_ < patience_) return absl::OkStatus();
  std::map<std::string, std::vector<std::string>> hosts_by_reason;
  for (const auto& [name, entry] : entries_) {
    // One that has just died may have its task still, or be about to come back.
    if (now - entry.heard > std::max(patience_, lease_)) continue;
    if (!entry.last.declined().contains(lane)) return absl::OkStatus();
    hosts_by_reason[entry.last.declined().at(lane)].push_back(name);
  }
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

std::vector<v1::Host> Roster::List() const {
  const std::lock_guard lock(mutex_);
  std::vector<v1::Host> hosts;
  for (const auto& [name, entry] : entries_) {
    v1::Host& host = hosts.emplace_back(entry.last.host());
    host.set_up(Clock::now() - entry.heard < lease_);
    if (!host.up()) host.set_busy_slots(0);
  }
  return hosts;
}

absl::StatusOr<v1::Host> Roster::Drain(const std::string& name, bool resume) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(name);
  if (entry == entries_.end())
    return absl::NotFoundError(
        absl::StrCat("there is no host '", name, "'; see `zooparity hosts list`"));
  v1::Host& host = *entry->second.last.mutable_host();
  host.set_drained(!resume);
  if (resume) {
    host.clear_suspect_in();
    // Its reasons may have changed with this.
    entry->second.last.clear_declined();
  }
  RETURN_IF_ERROR(Save());
  return host;
}

void Roster::Count(const std::string& run_id, const v1::HostResult& result) {
  const std::lock_guard lock(mutex_);
  const auto entry = entries_.find(result.host());
  if (entry == entries_.end()) return;
  v1::Host& host = *entry->second.last.mutable_host();
  ++(*host.mutable_runs())[Name(result.verdict())];
  if (!result.suspect()) return;
  host.set_suspect_in(run_id);
  // The report says so too, and a full disk has its own alert.
  Save().IgnoreError();
}

}  // namespace zooparity::fleet
