#ifndef ZOOPARITY_CORE_BASE_CHANNEL_H_
#define ZOOPARITY_CORE_BASE_CHANNEL_H_

#include <google/protobuf/message_lite.h>

#include <chrono>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/descriptor.h"
#include "zooparity/wire.pb.h"

namespace zooparity {

// Protobuf messages and file descriptors over a Unix stream socket. One thread at a time.
class Channel {
 public:
  // The descriptor under which a spawned process finds its end.
  static constexpr int kInheritedFd = 3;

  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  // Both return Unavailable once the other end is gone.
  absl::Status Send(const google::protobuf::MessageLite& message, std::span<const int> fds = {});
  absl::StatusOr<std::vector<Descriptor>> Receive(google::protobuf::MessageLite& message);

  // Whether Receive has something to report, be it the end of the channel.
  bool WaitReadable(std::chrono::milliseconds patience) const;

  // Sends what a request came to.
  absl::Status Answer(const absl::StatusOr<wire::Reply>& result);

 private:
  Descriptor socket_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_CHANNEL_H_
