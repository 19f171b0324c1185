#include "judge/executors/cpu/own_sums.h"

#include "judge/executors/cpu/rules.h"
#include "judge/rules/normalization_operands.h"

namespace zooparity::audit {

void BlameOwnSums(const Program& program, const Evidence& evidence,
                  std::vector<Assessment>& assessments) {
  // The sums come first, since dx is expected from them.
  Assessment& dx = assessments.back();
  if (dx.outcome != v1::AUDIT_OUTCOME_BEYOND_BOUND || !evidence.HasOutput(Role::kDx) ||
      !normalization::IsVector(evidence.operation, Role::kDgamma))
    return;
  Expectations expected = ExpectationsOf(evidence);
  for (const std::vector<int>& sums : {std::vector{0}, {1}, {0, 1}}) {
    Evidence mended = evidence;
    for (const int sum : sums) {
      Recorded& output = mended.outputs[expected[sum].output];
      expected[sum].MakeWhole(output);
      output = Recorded(output.shape(), expected[sum].exact);
    }
    const Assessment by_exact_sums =
        Assess(evidence.outputs[dx.output], ExpectationsOf(mended).back(), evidence.rounding);
    if (by_exact_sums.outcome != v1::AUDIT_OUTCOME_WITHIN_BOUND) continue;
    for (const int sum : sums) {
      if (assessments[sum].IsFault()) continue;
      // It gets the ratio that dx had.
      for (double& bound : expected[sum].bound) bound *= assessments[sum].ratio / dx.ratio;
      const Recorded& output = evidence.outputs[expected[sum].output];
      assessments[sum] = Assess(output, expected[sum], evidence.rounding);
      if (!assessments[sum].IsFault()) continue;
      assessments[sum].pattern =
          FindPattern(output, program.tensors(evidence.operation.outputs(expected[sum].output)),
                      expected[sum], evidence.rounding);
    }
    if (assessments[0].IsFault() || assessments[1].IsFault()) dx = by_exact_sums;
    return;
  }
}

}  // namespace zooparity::audit
