#ifndef ZOOPARITY_SERVER_FLEET_NATS_GUARD_H_
#define ZOOPARITY_SERVER_FLEET_NATS_GUARD_H_

#include "absl/status/status.h"
#include "server/fleet/nats.h"

namespace zooparity::fleet {

// Unless the options are `insecure`, refuses a NATS beyond loopback that anyone could use: one for
// which they have no credentials, before any connection; and one that says it asks for none.
// Their URLs must be well-formed.
absl::Status CheckGuarded(const Nats::Options& options);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_NATS_GUARD_H_
