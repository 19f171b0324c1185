#include "judge/gpu_sample.h"

#include <algorithm>
#include <map>
#include <utility>

#include "judge/executors/cpu/audit.h"

namespace zooparity {

std::set<int> SampleOf(const Program& program, const gpu_audit::Passes& passes) {
  // One core audits an operation of either size in 10 to 50 ms.
  constexpr int64_t kMostBytes = int64_t{32} << 20;
  constexpr double kMostCost = 0x1p27;
  // Of each opcode, the one with the least digest.
  std::map<Opcode, std::pair<uint64_t, int>> chosen;
  for (const auto& [index, assessments] : passes) {
    const Operation& operation = program.operations(index);
    if (audit::AuditBytes(program, operation) > kMostBytes ||
        CostOf(program, operation) > kMostCost)
      continue;
    const std::pair candidate(assessments.front().fingerprint, index);
    auto& least = chosen.try_emplace(operation.opcode(), candidate).first->second;
    least = std::min(least, candidate);
  }
  std::set<int> sample;
  for (const auto& [opcode, least] : chosen) sample.insert(least.second);
  return sample;
}

}  // namespace zooparity
