#ifndef ZOOPARITY_SERVER_FLEET_JETSTREAM_H_
#define ZOOPARITY_SERVER_FLEET_JETSTREAM_H_

#include <nats/nats.h>

#include <cstdint>
#include <functional>

#include "absl/status/status.h"
#include "server/fleet/nats.h"

namespace zooparity::fleet {

inline constexpr int64_t kJetStreamPatienceMilliseconds = 2000;

absl::Status WithJetStream(const Nats& nats, const std::function<natsStatus(jsCtx*)>& call);

// Adds a stream on disk for one subject, unless there is one of this name. `stream` has its limits.
absl::Status AddStream(const Nats& nats, const char* name, const char* subject,
                       jsStreamConfig stream);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_JETSTREAM_H_
