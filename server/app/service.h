#ifndef ZOOPARITY_SERVER_APP_SERVICE_H_
#define ZOOPARITY_SERVER_APP_SERVICE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/address.h"
#include "server/access/access.h"
#include "server/access/request_policy.h"
#include "server/fleet/fleet.h"
#include "server/metrics/metrics.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace zooparity {

// The whole service, running. Destroying it stops its runs and ends its workers.
class Service {
 public:
  struct Ports {
    Address api;
    Address web;
    Access access;
    // Where browsers reach `web`. Empty: at that address.
    std::string public_url;
  };

  struct Options {
    // Without them it serves this process alone, and keeps no metrics.
    std::optional<Ports> ports;
    // Without it, runs are kept in memory.
    std::optional<std::filesystem::path> state;
    Retention retention;
    RequestPolicy policy;
    // The folders whose files requests may read.
    std::vector<std::filesystem::path> data_roots;
    // Those whose libraries they may load.
    std::vector<std::filesystem::path> library_roots;
    // In bytes.
    int64_t upload_limit = ChunkStore::kDefaultCapacity;
    size_t series_limit = Metrics::kDefaultSeriesLimit;
    RunQueue::Limits queue;
    RunHost::Options host;
    // Without its queue's URL, runs happen here.
    fleet::Fleet::Options fleet;
    // For TicketLink.
    bool draws_ticket = false;
  };

  static absl::StatusOr<std::unique_ptr<Service>> Start(const Options& options);
  ~Service();

  std::shared_ptr<grpc::Channel> InProcessChannel() const;

  // With the ports that were bound, for options that asked for any free one.
  Address api_address() const;
  std::string web_url() const;
  std::string public_url() const;
  // Lets a browser in. Empty unless the server drew its own token.
  std::string token_link() const;
  // To the page at `path`. It may stand on a command line, as it has a Ticket for the token.
  std::string TicketLink(const std::string& path) const;

  // Takes no more runs, and gives those under way up to `patience` to end.
  void Drain(RunQueue::Seconds patience);

 private:
  struct Parts;

  explicit Service(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_APP_SERVICE_H_
