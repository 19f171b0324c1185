#ifndef ZOOPARITY_SERVER_FLEET_ROSTER_H_
#define ZOOPARITY_SERVER_FLEET_ROSTER_H_

#include <chrono>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/fleet.pb.h"

namespace zooparity::fleet {

// The hosts that a server has heard of. Thread-safe.
class Roster {
 public:
  using Seconds = std::chrono::duration<double>;

  // A host is up for `lease` after it spoke, and is waited for until `patience` has passed. `file`
  // keeps which are drained or suspect.
  Roster(Seconds lease, Seconds patience, std::optional<std::filesystem::path> file)
      : lease_(lease), patience_(patience), file_(std::move(file)) {}
  absl::Status Load();

  // All but which tasks are unwanted.
  Instructions Hear(const Announcement& announcement);
  // While NATS is away, a host's silence means nothing.
  void NoteDeafness();

  // An error, with each host's reason, once it is certain that none will take this lane.
  absl::Status CheckServable(const Needs& needs) const;

  std::vector<v1::Host> List() const;
  absl::StatusOr<v1::Host> Drain(const std::string& name, bool resume);
  void Count(const std::string& run_id, const v1::HostResult& result);

 private:
  using Clock = std::chrono::steady_clock;
  struct Entry {
    // The marks and counts in its host are the server's own.
    Announcement last;
    Clock::time_point heard;
  };

  // Needs `mutex_` held.
  absl::Status Save() const;

  const Seconds lease_;
  const Seconds patience_;
  const std::optional<std::filesystem::path> file_;
  mutable std::mutex mutex_;
  std::map<std::string, Entry> entries_;
  Clock::time_point listening_since_ = Clock::now();
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_ROSTER_H_
