#ifndef ZOOPARITY_SERVER_FLEET_PARTS_H_
#define ZOOPARITY_SERVER_FLEET_PARTS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/fleet/targets.h"
#include "zooparity/fleet.pb.h"

// A run in a fleet is one task, or one for each stretch of its seeds, or one or more for each host
// or GPU. This is how it is cut into those parts, and how their reports become one.
namespace zooparity::fleet {

using Outcomes = std::vector<Outcome>;

// What one target of a run with `each_host` made of the work.
struct Trial {
  Target target;
  // The run that was asked for, and then any reruns.
  Outcomes runs;
};

// They follow from the request alone, so a server that starts again makes the same. It has its
// seed.
std::vector<v1::Comparison> StretchesOf(const v1::Comparison& request);

// Leaves out the extras that a merged report takes from one part only.
void DropExtras(v1::Comparison& part);

// It has a report, which is a pass or a failure.
bool HasVerdict(const Outcome& outcome);

// Its verdict and reason, whether or not it has a report.
v1::HostResult ResultOf(const Outcome& outcome);

// For one that has no report. It is never OK, and never Cancelled, which is the run's own to say.
absl::Status StatusOf(const Outcome& outcome);

// As if one host had run every seed. `request` is the whole run's, with its defaults. `outcomes`
// are those of all its stretches, or of the first ones if the last of these ended an `until_fail`.
absl::StatusOr<v1::Report> MergeSeeds(const v1::Comparison& request, const Outcomes& outcomes);

// The report of the target that matters most, with a result for each, and all that any found.
absl::StatusOr<v1::Report> CompareHosts(const v1::Comparison& request,
                                        const std::vector<Trial>& trials);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_PARTS_H_
