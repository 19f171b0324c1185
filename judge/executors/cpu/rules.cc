#include "judge/executors/cpu/rules.h"

#include "judge/bounds/digest.h"
#include "judge/executors/cpu/narrow_intermediates.h"
#include "judge/rules/rules.h"

namespace zooparity::audit {

const Rule<CpuExecutor>& RuleOf(const Operation& operation) {
  static const auto* const rules = new Rules<CpuExecutor>(AllRules<CpuExecutor>());
  return rules->at(operation.opcode());
}

Expectations ExpectationsOf(const Evidence& evidence, SharedSums* shared_sums) {
  CpuExecutor executor(evidence, shared_sums);
  RuleOf(evidence.operation).expect(executor, evidence);
  return executor.TakeExpectations();
}

std::optional<std::vector<Assessment>> Screen(const Evidence& evidence,
                                              const NarrowSums& narrow_sums) {
  const auto screen = RuleOf(evidence.operation).screen;
  if (screen == nullptr || !FormatOf(evidence.outputs[0].type()).is_float()) return std::nullopt;
  CpuExecutor executor(evidence);
  screen(executor, evidence);

  std::vector<Assessment> passes;
  if (const auto& banded = executor.banded()) {
    std::optional<Assessment> pass = PassByBands(
        banded->banding, banded->tally, evidence.outputs[0].size(), evidence.rounding, &evidence);
    if (!pass) return std::nullopt;
    pass->fingerprint = DigestOf(evidence.outputs[0]);
    passes.push_back(*std::move(pass));
  }
  for (Expectation& expected : executor.TakeExpectations()) {
    if (narrow_sums.applies() && expected.output == 0)
      AllowNarrowIntermediates(evidence, narrow_sums, expected);
    passes.push_back(Assess(evidence.outputs[expected.output], expected, evidence.rounding));
    if (passes.back().outcome != v1::AUDIT_OUTCOME_WITHIN_BOUND) return std::nullopt;
  }
  if (passes.size() != evidence.outputs.size()) return std::nullopt;
  return passes;
}

}  // namespace zooparity::audit
