#ifndef ZOOPARITY_SERVER_APP_SERVICE_H_
#define ZOOPARITY_SERVER_APP_SERVICE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "server/app/address.h"
#include "server/rpc/request_policy.h"
#include "server/runs/chunk_store.h"

namespace grpc {
class Channel;
}  // namespace grpc

namespace zooparity {

// The whole service, running. Destroying it cancels its runs and ends its workers.
class Service {
 public:
  struct Options {
    // Without these two it opens no port, and serves this process alone.
    std::optional<Address> listen;
    std::optional<Address> metrics_listen;
    // Without it, runs are kept in memory.
    std::optional<std::filesystem::path> state;
    RequestPolicy policy;
    // The folders whose files requests may read.
    std::vector<std::filesystem::path> data_roots;
    // In bytes.
    int64_t upload_limit = ChunkStore::kDefaultCapacity;
  };

  static absl::StatusOr<std::unique_ptr<Service>> Start(const Options& options);
  ~Service();

  std::shared_ptr<grpc::Channel> InProcessChannel() const;

  // The ports that were bound, for options that asked for any free one.
  int port() const;
  int metrics_port() const;

 private:
  struct Parts;

  explicit Service(std::unique_ptr<Parts> parts);

  const std::unique_ptr<Parts> parts_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_APP_SERVICE_H_
