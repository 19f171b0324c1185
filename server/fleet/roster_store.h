#ifndef ZOOPARITY_SERVER_FLEET_ROSTER_STORE_H_
#define ZOOPARITY_SERVER_FLEET_ROSTER_STORE_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/fleet/nats.h"

namespace zooparity::fleet {

// Where the list of hosts outlasts the server, as JSON.
class RosterStore {
 public:
  static std::unique_ptr<RosterStore> InFile(std::filesystem::path file);
  // For a server that has no state folder. `nats` must outlive it.
  static std::unique_ptr<RosterStore> InJetStream(const Nats& nats);

  virtual ~RosterStore() = default;

  // For messages.
  virtual std::string place() const = 0;
  // An empty object if nothing has been saved.
  virtual absl::StatusOr<std::string> Load() const = 0;
  virtual absl::Status Save(const std::string& json) const = 0;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_ROSTER_STORE_H_
