#ifndef ZOOPARITY_SERVER_FLEET_WORK_QUEUE_H_
#define ZOOPARITY_SERVER_FLEET_WORK_QUEUE_H_

#include <chrono>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "server/fleet/nats.h"
#include "zooparity/fleet.pb.h"

namespace zooparity::fleet {

// One stream of JetStream, with a durable consumer for each lane. Thread-safe.
class WorkQueue {
 public:
  struct Lease {
    Task task;
    // From 1 on.
    int attempt = 0;
    std::string lane;
    std::string subject;
  };

  // `nats` must outlive it.
  explicit WorkQueue(const Nats& nats) : nats_(nats) {}

  // These three may be repeated to no effect, and so mend a NATS that has lost its files.
  absl::Status Create() const;
  absl::Status OpenLane(const std::string& lane, std::chrono::duration<double> lease) const;
  absl::Status Put(const std::string& lane, const Task& task) const;

  // Does not wait.
  std::optional<Lease> Take(const std::string& lane) const;
  void Renew(const Lease& lease) const { Tell(lease, "+WPI"); }
  // As a new message, so that it does not count as an attempt.
  void GiveBack(const Lease& lease) const;
  void Finish(const Lease& lease) const { Tell(lease, "+ACK"); }

 private:
  void Tell(const Lease& lease, const char* word) const;

  const Nats& nats_;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_WORK_QUEUE_H_
