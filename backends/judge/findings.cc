#include "backends/judge/findings.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "proto/names.h"

namespace zooparity {
namespace {

template <typename Message>
void NameOperation(const Recording& recording, int index, Message& message) {
  message.set_op(recording.program().operations(index).family());
  message.set_implementation(recording.plan().implementations(index).name());
}

const Tensor& OutputOf(const Recording& recording, int operation, int output) {
  return recording.tensor(recording.program().operations(operation).outputs(output));
}

std::string Describe(const v1::Finding& finding, double relative_error, v1::Precision precision) {
  const std::string element =
      absl::StrFormat("[%s] is %.9g and should be %.9g", absl::StrJoin(finding.worst_at(), ","),
                      finding.worst_value(), finding.worst_exact());
  if (finding.kind() == v1::FINDING_KIND_NON_FINITE) {
    return absl::StrFormat("%d of %d elements are not finite or were never written; %s",
                           finding.wrong_elements(), finding.elements(), element);
  }
  const std::string size = std::isfinite(finding.ratio())
                               ? absl::StrFormat("%.3g times what %s rounding explains",
                                                 finding.ratio(), Name(precision))
                               : "where it must be exact";
  return absl::StrFormat("off by %.2g in norm, %s; %d of %d elements are beyond their bound; %s",
                         relative_error, size, finding.wrong_elements(), finding.elements(),
                         element);
}

}  // namespace

v1::Audit AuditOf(const Recording& recording, int operation, const audit::Assessment& assessment) {
  v1::Audit audit;
  NameTensor(OutputOf(recording, operation, assessment.output), audit);
  NameOperation(recording, operation, audit);
  audit.set_precision(recording.plan().implementations(operation).precision());
  audit.set_outcome(assessment.outcome);
  audit.set_ratio(assessment.ratio);
  audit.set_relative_error(assessment.relative_error);
  return audit;
}

v1::Finding FindingOf(const Recording& recording, int operation,
                      const audit::Assessment& assessment) {
  const Tensor& tensor = OutputOf(recording, operation, assessment.output);
  const Shape shape = ShapeOf(tensor);
  v1::Finding finding;
  NameTensor(tensor, finding);
  NameOperation(recording, operation, finding);
  finding.set_kind(assessment.outcome == v1::AUDIT_OUTCOME_NON_FINITE ? v1::FINDING_KIND_NON_FINITE
                                                                      : v1::FINDING_KIND_WRONG);
  finding.set_ratio(assessment.ratio);
  finding.set_elements(ElementCount(shape));
  finding.set_wrong_elements(assessment.wrong_elements);
  for (const int64_t coordinate : CoordinatesOf(assessment.worst, shape))
    finding.add_worst_at(coordinate);
  finding.set_worst_value(assessment.worst_value);
  finding.set_worst_exact(assessment.worst_exact);
  finding.set_detail(Describe(finding, assessment.relative_error,
                              recording.plan().implementations(operation).precision()));
  return finding;
}

v1::Finding CorruptionOf(const Recording& recording, TensorId id, const std::string& detail) {
  v1::Finding finding;
  finding.set_kind(v1::FINDING_KIND_CORRUPTED);
  finding.set_detail(detail);
  NameTensor(recording.tensor(id), finding);
  for (int index = 0; index < recording.program().operations_size(); ++index) {
    if (std::ranges::count(recording.program().operations(index).outputs(), id) > 0) {
      NameOperation(recording, index, finding);
    }
  }
  return finding;
}

}  // namespace zooparity
