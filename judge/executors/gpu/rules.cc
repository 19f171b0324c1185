#include "judge/executors/gpu/rules.h"

#include "judge/executors/gpu/executor.h"
#include "judge/executors/gpu/region.h"
#include "judge/rules/rules.h"

namespace zooparity::gpu_audit {

std::vector<Check> PlanChecks(const Chain& chain, const audit::EvidenceOn<Operand>& evidence,
                              bool is_screen, std::vector<audit::NarrowSums> narrow_sums) {
  if (evidence.operation.opcode() == REGION)
    return is_screen ? std::vector<Check>() : PlanRegion(chain, evidence);
  static const auto* const rules = new audit::Rules<GpuExecutor>(audit::AllRules<GpuExecutor>());
  const audit::Rule<GpuExecutor>& rule = rules->at(evidence.operation.opcode());
  const auto plan = is_screen ? rule.screen : rule.expect;
  if (plan == nullptr) return {};
  GpuExecutor executor(chain, evidence, std::move(narrow_sums));
  plan(executor, evidence);
  return executor.checks();
}

}  // namespace zooparity::gpu_audit
