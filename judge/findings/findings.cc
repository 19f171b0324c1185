#include "judge/findings/findings.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "core/base/names.h"
#include "core/recording/naming.h"

namespace zooparity {
namespace {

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

std::string Whereabouts(const audit::Pattern& pattern, const Shape& shape) {
  switch (pattern.kind) {
    case v1::ERROR_PATTERN_BORDER:
      return ", all on the border, within " + BoxName(pattern, shape);
    case v1::ERROR_PATTERN_CHANNEL_BLOCK:
      return ", all in the channels " + BoxName(pattern, shape);
    case v1::ERROR_PATTERN_LAST_SAMPLES:
      return ", all in the last samples " + BoxName(pattern, shape);
    case v1::ERROR_PATTERN_REGION:
      return ", all in " + BoxName(pattern, shape);
    default:
      return "";
  }
}

std::string Describe(const audit::Assessment& assessment, const Shape& shape,
                     v1::Precision precision, const Operation& operation) {
  const audit::Pattern& pattern = assessment.pattern;
  const bool non_finite = assessment.outcome == v1::AUDIT_OUTCOME_NON_FINITE;
  std::vector<std::string> clauses;
  if (pattern.kind == v1::ERROR_PATTERN_CONSTANT_FACTOR) {
    clauses.push_back(
        absl::StrFormat("the whole result is %.6g times what it should be", pattern.factor));
  }
  const bool is_narrow = IsNarrow(FormatsOf(precision).storage());
  const bool is_witnessed = operation.opcode() == WITNESSED;
  if (pattern.kind == v1::ERROR_PATTERN_NARROWER_FORMAT && is_narrow) {
    clauses.emplace_back("the errors are small, as when a sum is held in 16 bits");
  } else if (pattern.kind == v1::ERROR_PATTERN_NARROWER_FORMAT) {
    clauses.emplace_back(pattern.narrow_result
                             ? "every value fits in the mantissa of fp16"
                             : "it would be right for TF32, which the side did not ask for");
  }
  if (std::isfinite(assessment.ratio) && (is_witnessed || operation.opcode() == REGION)) {
    clauses.push_back(absl::StrFormat("the error is %.2g of the result, %.3g times what is allowed",
                                      assessment.relative_error, assessment.ratio));
  } else if (std::isfinite(assessment.ratio) && is_narrow) {
    clauses.push_back(
        absl::StrFormat("the error is %.2g of the result, and beyond one rounding to %s it is %.3g "
                        "times what fp32 explains",
                        assessment.relative_error, Name(precision), assessment.ratio));
  } else if (std::isfinite(assessment.ratio)) {
    clauses.push_back(
        absl::StrFormat("the error is %.2g of the result, %.3g times what %s rounding explains",
                        assessment.relative_error, assessment.ratio, Name(precision)));
  }
  clauses.push_back(absl::StrCat(
      "elements ", non_finite ? "not finite or never written" : "beyond their bound", ": ",
      assessment.wrong_elements, " of ", ShapeName(shape), Whereabouts(pattern, shape)));
  clauses.push_back(absl::StrFormat("[%s] is %.9g and should be %.9g",
                                    absl::StrJoin(CoordinatesOf(assessment.worst, shape), ","),
                                    assessment.worst_value, assessment.worst_exact));
  if (is_witnessed)
    clauses.push_back("the witness is " + Printable(operation.attributes().witness().method()));
  return absl::StrJoin(clauses, "; ");
}

v1::FindingKind KindOf(const audit::Assessment& assessment) {
  if (assessment.outcome == v1::AUDIT_OUTCOME_NON_FINITE) return v1::FINDING_KIND_NON_FINITE;
  return assessment.pattern.kind == v1::ERROR_PATTERN_NARROWER_FORMAT
             ? v1::FINDING_KIND_REDUCED_PRECISION
             : v1::FINDING_KIND_WRONG;
}

std::optional<v1::Finding> OverrunOf(const Recording& recording, int operation,
                                     const Overrun& overrun, const std::string& buffer) {
  if (overrun.before == 0 && overrun.behind == 0) return std::nullopt;
  std::vector<std::string> places;
  if (overrun.before > 0) places.push_back(absl::StrCat(overrun.before, " bytes before the start"));
  if (overrun.behind > 0) places.push_back(absl::StrCat(overrun.behind, " bytes past the end"));
  v1::Finding finding = FindingAt(recording.manifest(), operation);
  finding.set_kind(v1::FINDING_KIND_OVERRUN);
  finding.set_detail(
      absl::StrCat("it changed at least ", absl::StrJoin(places, " and "), " of ", buffer));
  return finding;
}

}  // namespace

v1::Audit AuditOf(const Recording& recording, int operation, const audit::Assessment& assessment) {
  v1::Audit audit;
  NameTensor(OutputOf(recording, operation, assessment.output), audit);
  NameKernel(recording.manifest(), operation, audit);
  audit.set_precision(PrecisionOf(recording.plan().implementations(operation).formats()));
  audit.set_outcome(assessment.outcome);
  audit.set_ratio(assessment.ratio);
  audit.set_on_gpu(assessment.on_gpu);
  audit.set_trivial(assessment.zero_within_bound);
  audit.set_relative_error(assessment.relative_error);
  audit.set_fingerprint(assessment.fingerprint);
  audit.set_has_no_rule(assessment.has_no_rule);
  audit.set_unchecked_reason(Printable(assessment.unchecked_reason));
  if (const Operation& audited = recording.program().operations(operation);
      audited.opcode() == WITNESSED) {
    audit.set_basis(v1::BASIS_WITNESS);
    audit.set_witness(Printable(audited.attributes().witness().method()));
  } else if (!assessment.has_no_rule) {
    audit.set_basis(audited.opcode() == REGION ? v1::BASIS_REGION : v1::BASIS_RULE);
  }
  audit.set_by_bands(assessment.by_bands);
  audit.set_rounded_early(assessment.rounded_early);
  if (assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND) {
    audit.set_smallest_scale(assessment.smallest_scale);
    audit.set_smallest_element(assessment.smallest_element);
  }
  return audit;
}

v1::Finding FindingOf(const Recording& recording, int operation,
                      const audit::Assessment& assessment) {
  const Tensor& tensor = OutputOf(recording, operation, assessment.output);
  const Shape shape = ShapeOf(tensor);
  v1::Finding finding = FindingAt(recording.manifest(), operation);
  NameTensor(tensor, finding);
  finding.set_kind(KindOf(assessment));
  finding.set_ratio(assessment.ratio);
  // An element that is not finite is further off than any limit allows.
  finding.set_relative_error(std::isnan(assessment.relative_error) ? INFINITY
                                                                   : assessment.relative_error);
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
  finding.mutable_maps()->Assign(pattern.maps.begin(), pattern.maps.end());
  finding.set_detail(Describe(assessment, shape,
                              PrecisionOf(recording.plan().implementations(operation).formats()),
                              recording.program().operations(operation)));
  return finding;
}

v1::Finding ObservationOf(const Recording& recording, int operation, audit::Assessment assessment) {
  // It shows how far it is beyond the bound that a finding is held to. Its errors are noise, and a
  // map of them would only make the report larger.
  assessment.ratio = assessment.strict_ratio;
  assessment.pattern.maps.clear();
  return FindingOf(recording, operation, assessment);
}

v1::Finding CorruptionOf(const Recording& recording, TensorId id, const std::string& detail) {
  v1::Finding finding;
  finding.set_kind(v1::FINDING_KIND_CORRUPTED);
  finding.set_detail(detail);
  NameTensor(recording.tensor(id), finding);
  for (int index = 0; index < recording.program().operations_size(); ++index) {
    if (std::ranges::count(recording.program().operations(index).outputs(), id) > 0) {
      NameKernel(recording.manifest(), index, finding);
    }
  }
  return finding;
}

v1::Finding CorruptionOf(const Change& change) {
  v1::Finding finding;
  finding.set_kind(v1::FINDING_KIND_CORRUPTED);
  finding.set_layer(Printable(change.layer()));
  finding.set_phase(change.phase());
  finding.set_tensor(Printable(change.tensor()));
  finding.set_op(Printable(change.op()));
  const std::string seen =
      change.reader().empty() ? "the end of the step"
                              : absl::StrCat(change.reader(), " read it in ", change.reader_layer(),
                                             ", ", Name(change.reader_phase()));
  finding.set_detail(Printable(
      absl::StrCat("it changed before ", seen,
                   ", and no operator of the step wrote to it; code that means to write there "
                   "belongs in an autograd.Function or a custom operator")));
  return finding;
}

std::vector<v1::Finding> OverrunsOf(const Recording& recording, int operation) {
  std::vector<v1::Finding> findings;
  if (!recording.plan().has_trail()) return findings;
  for (const TensorId id : recording.program().operations(operation).outputs()) {
    const Tensor& tensor = recording.tensor(id);
    if (auto finding = OverrunOf(recording, operation, recording.output_overruns()[id],
                                 "its " + tensor.name())) {
      NameTensor(tensor, findings.emplace_back(*std::move(finding)));
    }
  }
  if (auto finding = OverrunOf(recording, operation, recording.workspace_overruns()[operation],
                               "a workspace")) {
    findings.push_back(*std::move(finding));
  }
  return findings;
}

v1::Finding BrokenPromiseOf(const Recording& recording, int operation, TensorId output) {
  v1::Finding finding = FindingAt(recording.manifest(), operation);
  NameTensor(recording.tensor(output), finding);
  finding.set_kind(v1::FINDING_KIND_FLAKY);
  finding.set_detail(
      "the side promised determinism, and gave other bits from the same inputs; both results are "
      "within their bound");
  return finding;
}

int CountDependents(const Program& program, int operation) {
  std::vector<bool> depends(program.tensors_size());
  for (const TensorId id : program.operations(operation).outputs()) depends[id] = true;
  int count = 0;
  for (int index = operation + 1; index < program.operations_size(); ++index) {
    const Operation& later = program.operations(index);
    if (std::ranges::none_of(later.inputs(),
                             [&](TensorId id) -> bool { return depends[BaseOf(program, id)]; }))
      continue;
    for (const TensorId id : later.outputs()) depends[id] = true;
    count += later.outputs_size();
  }
  return count;
}

}  // namespace zooparity
