#include "backends/judge/findings.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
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

// As NumPy would index it, but with the last coordinate included: "[:,16-31,:,9]".
std::string BoxName(const audit::Pattern& pattern, const Shape& shape) {
  std::vector<std::string> axes;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t first = pattern.first[axis], last = pattern.last[axis];
    if (last - first + 1 == shape[axis]) {
      axes.emplace_back(":");
    } else {
      axes.push_back(first == last ? absl::StrCat(first) : absl::StrCat(first, "-", last));
    }
  }
  return absl::StrCat("[", absl::StrJoin(axes, ","), "]");
}

std::string Describe(const audit::Assessment& assessment, const Shape& shape,
                     v1::Precision precision) {
  const audit::Pattern& pattern = assessment.pattern;
  const bool non_finite = assessment.outcome == v1::AUDIT_OUTCOME_NON_FINITE;
  std::vector<std::string> clauses;
  if (pattern.kind == v1::ERROR_PATTERN_CONSTANT_FACTOR) {
    clauses.push_back(
        absl::StrFormat("the whole result is %.6g times what it should be", pattern.factor));
  }
  if (assessment.right_as_tf32)
    clauses.emplace_back("it would be right for TF32, which the side did not ask for");
  if (std::isfinite(assessment.ratio)) {
    clauses.push_back(
        absl::StrFormat("the error is %.2g of the result, %.3g times what %s rounding explains",
                        assessment.relative_error, assessment.ratio, Name(precision)));
  }
  clauses.push_back(absl::StrCat(
      "elements ", non_finite ? "not finite or never written" : "beyond their bound", ": ",
      assessment.wrong_elements, " of ", ShapeName(shape),
      pattern.kind == v1::ERROR_PATTERN_REGION ? ", all in " + BoxName(pattern, shape) : ""));
  clauses.push_back(absl::StrFormat("[%s] is %.9g and should be %.9g",
                                    absl::StrJoin(CoordinatesOf(assessment.worst, shape), ","),
                                    assessment.worst_value, assessment.worst_exact));
  return absl::StrJoin(clauses, "; ");
}

v1::FindingKind KindOf(const audit::Assessment& assessment) {
  if (assessment.outcome == v1::AUDIT_OUTCOME_NON_FINITE) return v1::FINDING_KIND_NON_FINITE;
  return assessment.right_as_tf32 ? v1::FINDING_KIND_REDUCED_PRECISION : v1::FINDING_KIND_WRONG;
}

}  // namespace

v1::Audit AuditOf(const Recording& recording, int operation, const audit::Assessment& assessment) {
  v1::Audit audit;
  NameTensor(OutputOf(recording, operation, assessment.output), audit);
  NameOperation(recording, operation, audit);
  audit.set_precision(recording.plan().implementations(operation).precision());
  audit.set_outcome(assessment.outcome);
  audit.set_ratio(assessment.ratio);
  audit.set_trivial(assessment.zero_within_bound);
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
  finding.set_kind(KindOf(assessment));
  finding.set_ratio(assessment.ratio);
  *finding.mutable_shape() = tensor.shape();
  finding.set_wrong_elements(assessment.wrong_elements);
  for (const int64_t coordinate : CoordinatesOf(assessment.worst, shape))
    finding.add_worst_at(coordinate);
  finding.set_worst_value(assessment.worst_value);
  finding.set_worst_exact(assessment.worst_exact);
  const audit::Pattern& pattern = assessment.pattern;
  finding.set_pattern(pattern.kind);
  finding.mutable_wrong_from()->Assign(pattern.first.begin(), pattern.first.end());
  finding.mutable_wrong_to()->Assign(pattern.last.begin(), pattern.last.end());
  finding.set_detail(
      Describe(assessment, shape, recording.plan().implementations(operation).precision()));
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
