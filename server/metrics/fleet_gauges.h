#ifndef ZOOPARITY_SERVER_METRICS_FLEET_GAUGES_H_
#define ZOOPARITY_SERVER_METRICS_FLEET_GAUGES_H_

#include <string>

#include "server/metrics/exposition.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Nothing, for a server that has no fleet.
void AddFleet(const v1::ListHostsResponse& fleet, const std::string& public_url, Exposition& page);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_FLEET_GAUGES_H_
