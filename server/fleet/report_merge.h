#ifndef ZOOPARITY_SERVER_FLEET_REPORT_MERGE_H_
#define ZOOPARITY_SERVER_FLEET_REPORT_MERGE_H_

#include <string>
#include <utility>
#include <vector>

#include "zooparity/fleet.pb.h"

// What the merge of seeds and the comparison of hosts have in common.
namespace zooparity::fleet {

// For two sightings of one fault: gives `kept` the larger error, the larger ratio, and the
// consequences of both, since the gate weighs them all. NaN is the largest.
void KeepWorst(const v1::Finding& other, v1::Finding& kept);

// Adds the part's observations, overspends and notes. It may be the part that `whole` began as.
// `place` is such as "on gpu-7".
void AddRemarks(const std::string& place, const v1::Report& part, v1::Report& whole);

// What the parts of a run left unchecked.
class Gaps {
 public:
  // If the part left anything unchecked, notes why, and marks the sides of `whole` as incomplete.
  void Add(const std::string& place, const Outcome& part, v1::Report& whole);

  // For Report.gap. Empty if there are none.
  std::string ToString() const;

 private:
  // Each reason, with its places.
  std::vector<std::pair<std::string, std::vector<std::string>>> reasons_;
};

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_REPORT_MERGE_H_
