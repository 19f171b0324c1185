#include "server/workflows/sweep/attempt.h"

#include <algorithm>
#include <utility>

#include "core/base/status_macros.h"
#include "core/program/program.h"
#include "server/workflows/sweep/operations.h"

namespace zooparity {

absl::StatusOr<Attempt> Attempt::Make(Runner& runner, v1::Comparison request, Program excerpt) {
  request.set_operation(excerpt.SerializeAsString());
  request.clear_cut();
  ASSIGN_OR_RETURN(v1::Report report, runner.Run(request, /*request_id=*/"").report);
  return Attempt{std::move(excerpt), std::move(report)};
}

std::string Attempt::Implementation() const {
  if (!report.comparison().implementation().empty()) return report.comparison().implementation();
  if (failed()) return finding().implementation();
  return report.audits().empty() ? "" : report.audits().rbegin()->implementation();
}

v1::Trial Attempt::ToTrial() const {
  const Operation& operation = SubjectOf(excerpt);
  const v1::Side& side = report.sides(0);
  v1::Trial trial;
  trial.set_layer(operation.layer());
  trial.set_op(operation.family());
  trial.set_phase(PhaseOf(excerpt, operation));
  trial.set_operation(DescribeOperation(excerpt));
  trial.set_side(side.backend());
  trial.set_implementation(Implementation());
  trial.set_is_default(report.comparison().implementation().empty());
  trial.set_verdict(report.verdict());
  trial.set_stability(side.repeatability().stability());
  if (!side.layer_times().empty()) trial.set_seconds(side.layer_times().rbegin()->seconds());
  for (const v1::Audit& audit : report.audits()) {
    const auto is_audited = [&](TensorId id) {
      return KeyOf(excerpt.tensors(id)) == TensorKey(audit.layer(), audit.phase(), audit.tensor());
    };
    if (std::ranges::none_of(operation.outputs(), is_audited)) continue;
    trial.set_worst_ratio(std::max(trial.worst_ratio(), audit.ratio()));
    if (!audit.trivial())
      trial.set_relative_error(std::max(trial.relative_error(), audit.relative_error()));
  }
  return trial;
}

}  // namespace zooparity
