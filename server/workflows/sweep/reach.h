#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_REACH_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_REACH_H_

#include <algorithm>
#include <map>
#include <string>

#include "server/workflows/sweep/triage.h"
#include "zooparity/program.pb.h"

namespace zooparity {

// How often drawn layers have reached each implementation. A specialised one takes few shapes, and
// is where bugs hide.
class Reach {
 public:
  // Counts an offer, and returns whether it is rare among those for its pass.
  bool Count(Opcode opcode, const std::string& implementation) {
    constexpr int kRarity = 4;
    const int count = ++counts_[opcode][WithoutInstructionSet(implementation)];
    return std::ranges::any_of(
        counts_[opcode], [count](const auto& other) { return other.second > kRarity * count; });
  }

 private:
  std::map<Opcode, std::map<std::string, int>> counts_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_REACH_H_
