#ifndef ZOOPARITY_SERVER_FLEET_TARGETS_H_
#define ZOOPARITY_SERVER_FLEET_TARGETS_H_

#include <optional>
#include <string>
#include <vector>

#include "zooparity/fleet.pb.h"

// Where a run with `each_host` has to happen. Each `request` here has its defaults.
namespace zooparity::fleet {

// A host, or one of its GPUs.
struct Target {
  std::string host;
  std::optional<int> gpu;

  bool operator==(const Target&) const = default;
  // "gpu-7", or "gpu-7 GPU 3".
  std::string ToString() const;
};

// The hosts that are not drained and ought to be able to run the request, whether or not they can
// now. A host ought to have a backend if any host of its kind has had it, or if it has GPUs and the
// backend is for GPUs.
std::vector<std::string> HostsFor(const v1::Comparison& request, const KnownHosts& known);

// One for each GPU that the host has had, if a side runs on GPUs. Otherwise the host alone.
std::vector<Target> TargetsOn(const std::string& host, const v1::Comparison& request,
                              const KnownHosts& known);

// A note that names the hosts which are up and were left out by HostsFor. It may be empty.
std::string NoteOnLeftOut(const v1::Comparison& request, const KnownHosts& known);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_TARGETS_H_
