#ifndef ZOOPARITY_SERVER_FLEET_EQUIPMENT_H_
#define ZOOPARITY_SERVER_FLEET_EQUIPMENT_H_

#include <string>
#include <vector>

#include "zooparity/v1/service.pb.h"

// A host's backends and GPUs, as it has them now and as it has had them.
namespace zooparity::fleet {

// In Host.gpus, in place of the name of a GPU that is missing or does not start.
inline constexpr const char* kLostGpu = "lost";

bool HasBackend(const v1::Host& host, const std::string& name);

// Adds what the host has at `present` to `known`. A host that has lost something keeps its kind,
// since the default kind changes when its GPUs go.
void Remember(const v1::Host& present, v1::Host& known);

// Adds what `known` has and `present` lacks, in such a way that LossesOf finds it.
void MarkLosses(const v1::Host& known, v1::Host& present);

// Such as "cudnn" and "GPU 3", for a host of ListHosts.
std::vector<std::string> LossesOf(const v1::Host& host);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_EQUIPMENT_H_
