#ifndef ZOOPARITY_SERVER_FLEET_PARTS_H_
#define ZOOPARITY_SERVER_FLEET_PARTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/fleet.pb.h"

// A run in a fleet is one task, or one for each stretch of its seeds, or one for each host.
namespace zooparity::fleet {

// They follow from the request alone, so a server that starts again makes the same. It has its
// seed, and with `each_host` its hosts.
std::vector<v1::Comparison> PartsOf(const v1::Comparison& request);

// The rest take the outcomes of the first parts, or of all, in order.
using Outcomes = std::vector<Outcome>;

// Its verdict and reason, whether or not it has a report.
v1::HostResult ResultOf(const Outcome& outcome);

// As if one host had run every seed. `request` is the whole run's, with its defaults.
absl::StatusOr<v1::Report> MergeSeeds(const v1::Comparison& request, Outcomes outcomes);

// The report of the host that matters most, with a result for each.
absl::StatusOr<v1::Report> CompareHosts(const v1::Comparison& request, Outcomes outcomes);

inline absl::Status StatusOf(const Outcome& outcome) {
  return {static_cast<absl::StatusCode>(outcome.code()), outcome.message()};
}

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_PARTS_H_
