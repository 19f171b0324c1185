#ifndef ZOOPARITY_SERVER_METRICS_SIDE_GAUGES_H_
#define ZOOPARITY_SERVER_METRICS_SIDE_GAUGES_H_

#include <string>
#include <vector>

#include "server/metrics/exposition.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// What one run says of one of its sides.
struct SideGauges {
  const std::string& suite() const { return labels.front().second; }

  // Those that every series has. A later run with the same ones takes this one's place.
  Labels labels;
  Exposition summary;
  Exposition layers;
};

// For each side that ran: one that did not has nothing to say against what its last run showed.
// `public_url` is where the server's pages are, and may be empty.
std::vector<SideGauges> GaugesOf(const v1::Run& run, const v1::Report& report,
                                 const std::string& public_url);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_METRICS_SIDE_GAUGES_H_
