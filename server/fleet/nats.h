#ifndef ZOOPARITY_SERVER_FLEET_NATS_H_
#define ZOOPARITY_SERVER_FLEET_NATS_H_

#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "absl/status/statusor.h"
#include "google/protobuf/message_lite.h"

// The library's own name for it.
struct __natsConnection;  // NOLINT(bugprone-reserved-identifier)

namespace zooparity::fleet {

// A connection that comes back by itself, however it was lost, and reports both on standard error.
// Each new attempt reads the files of its options again. Thread-safe.
class Nats {
 public:
  struct Options {
    // nats://HOST:PORT or tls://HOST:PORT; those of a cluster with commas between them.
    std::string url;
    // Files. The first holds USER:PASSWORD, a token, or NATS's own user credentials.
    std::string credentials;
    std::string tls_ca;
    std::string tls_cert;
    std::string tls_key;
    // See CheckGuarded.
    bool insecure = false;
  };
  using Message = google::protobuf::MessageLite;
  using Connection = std::shared_ptr<__natsConnection>;

  // InvalidArgument for bad options or credentials or an open NATS, and Unavailable if nothing
  // answers.
  static absl::StatusOr<std::unique_ptr<Nats>> Connect(const Options& options,
                                                       const std::string& name);

  Nats(const Nats&) = delete;
  Nats& operator=(const Nats&) = delete;

  bool is_connected() const;
  // Why messages do not get through, if they do not.
  absl::Status health() const;
  uint64_t reconnections() const;

  // At most once, and not at all while NATS is away.
  void Publish(const std::string& subject, const Message& message) const;
  absl::Status Ask(const std::string& subject, const Message& request, Message& reply,
                   std::chrono::milliseconds patience) const;

  // Handles one message at a time, until the thread is joined. That must be before this object
  // goes.
  template <typename Request, typename Handle>
  absl::StatusOr<std::jthread> Serve(const std::string& subject, Handle handle) const {
    return ServeBytes(subject, [handle](const std::string& bytes) {
      Request request;
      return request.ParseFromString(bytes) ? handle(request).SerializeAsString() : "";
    });
  }

  // Another may take its place at any time, so keep it for one exchange only.
  Connection connection() const;

 private:
  Nats(Options options, std::string name, Connection connection);

  void Keep(const std::stop_token& stop);
  absl::Status Replace();
  absl::StatusOr<std::jthread> ServeBytes(
      const std::string& subject, std::function<std::string(const std::string&)> handle) const;

  const Options options_;
  const std::string name_;
  mutable std::mutex mutex_;
  Connection connection_;
  // The reconnections of the earlier connections, and one for each replacement.
  uint64_t earlier_reconnections_ = 0;
  absl::Status trouble_;
  std::jthread keeper_;
};

// For a natsStatus, right after the call that gave it.
absl::Status NatsStatus(int status);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_NATS_H_
