#include "judge/executors/gpu/rules.h"

#include "judge/executors/gpu/executor.h"
#include "judge/rules/rules.h"

namespace zooparity::gpu_audit {

std::vector<Check> PlanChecks(const Chain& chain, const audit::EvidenceOn<Operand>& evidence,
                              bool in_full) {
  static const auto* const rules = new audit::Rules<GpuExecutor>(audit::AllRules<GpuExecutor>());
  const audit::Rule<GpuExecutor>& rule = rules->at(evidence.operation.opcode());
  for (const auto plan : {in_full ? nullptr : rule.screen, rule.expect}) {
    if (plan == nullptr) continue;
    GpuExecutor executor(chain, evidence);
    plan(executor, evidence);
    if (std::vector<Check> checks = executor.checks(); !checks.empty()) return checks;
  }
  return {};
}

}  // namespace zooparity::gpu_audit
