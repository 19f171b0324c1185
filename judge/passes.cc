#include "judge/passes.h"

#include <algorithm>

namespace zooparity {

bool ArePlainPasses(const std::vector<audit::Assessment>& assessments) {
  return std::ranges::all_of(assessments, [](const audit::Assessment& assessment) {
    return assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND && !assessment.rounded_early;
  });
}

Pass PassOf(int operation, const std::vector<audit::Assessment>& assessments) {
  Pass pass;
  pass.set_operation(operation);
  for (const audit::Assessment& assessment : assessments) {
    Pass::Result& result = *pass.add_results();
    result.set_output(assessment.output);
    result.set_ratio(assessment.ratio);
    result.set_relative_error(assessment.relative_error);
    result.set_trivial(assessment.zero_within_bound);
    result.set_by_bands(assessment.by_bands);
    result.set_on_gpu(assessment.on_gpu);
    result.set_smallest_scale(assessment.smallest_scale);
    result.set_smallest_element(assessment.smallest_element);
    result.set_fingerprint(assessment.fingerprint);
  }
  return pass;
}

std::vector<audit::Assessment> AssessmentsOf(const Pass& pass) {
  std::vector<audit::Assessment> assessments;
  for (const Pass::Result& result : pass.results()) {
    assessments.push_back({.outcome = v1::AUDIT_OUTCOME_WITHIN_BOUND,
                           .output = result.output(),
                           .ratio = result.ratio(),
                           .relative_error = result.relative_error(),
                           .zero_within_bound = result.trivial(),
                           .by_bands = result.by_bands(),
                           .on_gpu = result.on_gpu(),
                           .smallest_scale = result.smallest_scale(),
                           .smallest_element = result.smallest_element(),
                           .fingerprint = result.fingerprint()});
  }
  return assessments;
}

}  // namespace zooparity
