#ifndef ZOOPARITY_SERVER_FLEET_SUSPICION_H_
#define ZOOPARITY_SERVER_FLEET_SUSPICION_H_

#include <vector>

#include "server/fleet/parts.h"

// Tells a faulty machine from a faulty library. A library's fault strikes all like targets at the
// same rate, so one failure proves nothing: with a rare race, some target is always the unlucky
// one. A machine's fault comes back on that machine. So a target that fails alone runs again,
// beside some of its like as controls, until chance can no longer explain its share of the
// failures.
namespace zooparity::fleet {

inline constexpr int kMostReruns = 24;

struct Standing {
  // As in HostResult. 0 for a target whose first run has no verdict.
  int group = 0;
  // Its first run had a finding that most of its group lack, and most of the others had none such.
  bool failed_alone = false;
  bool suspect = false;
  bool needs_rerun = false;
};

// One for each trial. Give each that needs it one more run, and ask again until none does.
std::vector<Standing> Weigh(const std::vector<Trial>& trials);

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_SUSPICION_H_
