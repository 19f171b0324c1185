#include "judge/findings/coverage.h"

#include <algorithm>
#include <map>

#include "core/base/names.h"
#include "core/program/operations.h"

namespace zooparity {
namespace {

bool WasAudited(const audit::Assessment& assessment) {
  return assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND || assessment.IsFault();
}

}  // namespace

v1::Coverage CoverageOf(const Program& program,
                        const std::vector<std::vector<audit::Assessment>>& assessments) {
  v1::Coverage coverage;
  std::map<std::string, v1::Coverage::Unchecked*> by_family;
  double all = 0, audited = 0;
  for (int index = 0; index < program.operations_size(); ++index) {
    const Operation& operation = program.operations(index);
    const double arithmetic = CostOf(program, operation);
    all += arithmetic;
    const auto without_rule =
        std::ranges::find_if(assessments[index], &audit::Assessment::has_no_rule);
    if (std::ranges::all_of(assessments[index], WasAudited)) {
      audited += arithmetic;
      coverage.set_audited_operations(coverage.audited_operations() + 1);
    } else if (without_rule != assessments[index].end()) {
      v1::Coverage::Unchecked*& unchecked = by_family[operation.family()];
      if (unchecked == nullptr) {
        unchecked = coverage.add_unchecked();
        unchecked->set_op(operation.family());
        unchecked->set_first_layer(operation.layer());
        unchecked->set_reason(Printable(without_rule->unchecked_reason));
      }
      unchecked->set_operations(unchecked->operations() + 1);
    }
  }
  coverage.set_operations(program.operations_size());
  if (all == 0) return coverage;
  coverage.set_operations_share(static_cast<double>(coverage.audited_operations()) /
                                coverage.operations());
  coverage.set_arithmetic_share(audited / all);
  return coverage;
}

}  // namespace zooparity
