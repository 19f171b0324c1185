#ifndef ZOOPARITY_JUDGE_CALL_HISTORY_H_
#define ZOOPARITY_JUDGE_CALL_HISTORY_H_

#include <map>
#include <set>
#include <string>
#include <utility>

#include "zooparity/wire.pb.h"

namespace zooparity {

// Follows which operations each call of a module runs from one repeat to the next. A module may
// keep state in Python and so change its operations, but it must then do so on every side alike.
// Modules are run alone only as they were in the first run, so nothing else would see the sides
// part ways.
class CallHistory {
 public:
  // For a side's current step.
  void Add(int side, const google::protobuf::RepeatedPtrField<ModuleCall>& calls);
  // Adds to the judgement's conclusions, for the sides that completed the step. Runs count from 0.
  void EndStep(int run, int step, const std::set<int>& completed, wire::Judgement& judgement);

 private:
  // By layer and number.
  using Signatures = std::map<std::pair<std::string, int>, std::string>;

  // By side.
  std::map<int, Signatures> current_;
  // By side and step.
  std::map<std::pair<int, int>, Signatures> first_;
  // The sides and layers that have a rerun in the report.
  std::set<std::pair<int, std::string>> reported_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_JUDGE_CALL_HISTORY_H_
