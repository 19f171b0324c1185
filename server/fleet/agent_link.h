#ifndef ZOOPARITY_SERVER_FLEET_AGENT_LINK_H_
#define ZOOPARITY_SERVER_FLEET_AGENT_LINK_H_

#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "server/fleet/nats.h"
#include "server/runs/chunk_store.h"
#include "zooparity/fleet.pb.h"

// What an agent asks of its server. Each waits out a server or a NATS that is away, and is
// Cancelled only by `stop`.
namespace zooparity::fleet {

// Brings the chunks of a request's uploads into `cache`, unless they are there.
absl::Status FetchUploads(const Nats& nats, const v1::Comparison& request, ChunkStore& cache,
                          const std::stop_token& stop);

// Returns once the server has stored it, or does not want it. Each `sender` sends one at a time.
absl::Status Deliver(const Nats& nats, const std::string& sender, const std::string& task,
                     const Outcome& outcome, const std::stop_token& stop);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_AGENT_LINK_H_
