#include "judge/findings/coverage.h"

#include <algorithm>
#include <map>

#include "core/program/shape.h"

namespace zooparity {
namespace {

// Multiplications and additions of a product; for anything else, one for each element.
double ArithmeticOf(const Program& program, const Operation& operation) {
  const auto shape = [&](int id) { return Nchw(ShapeOf(program.tensors(id))); };
  const auto size = [&](int id) {
    return static_cast<double>(ElementCount(ShapeOf(program.tensors(id))));
  };
  const auto of_filters = [&](int y, int weight) {
    return 2 * size(y) * size(weight) / static_cast<double>(shape(weight).n);
  };
  const auto &in = operation.inputs(), &out = operation.outputs();
  switch (operation.opcode()) {
    case OPAQUE:
      return std::max(operation.attributes().arithmetic(), size(out[0]));
    case CONVOLUTION:
    case FUSED_CONVOLUTION:
    case DENSE:
      return of_filters(out[0], in[1]);
    case CONVOLUTION_BACKWARD_DATA:
    case DENSE_BACKWARD_DATA:
    case TRANSPOSED_CONVOLUTION:
      return of_filters(in[0], in[1]);
    case CONVOLUTION_BACKWARD_WEIGHTS:
    case DENSE_BACKWARD_WEIGHTS:
      return of_filters(in[1], out[0]);
    case MATRIX_PRODUCT:
    case MATRIX_PRODUCT_ADD:
      return 2 * size(in[0]) * static_cast<double>(shape(out[0]).h);
    case ATTENTION:
    case ATTENTION_BACKWARD:
      return (operation.opcode() == ATTENTION ? 4 : 10) * size(in[0]) *
             static_cast<double>(shape(in[1]).h);
    default:
      return std::max(size(in[0]), size(out[0]));
  }
}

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
    const double arithmetic = ArithmeticOf(program, operation);
    all += arithmetic;
    if (std::ranges::all_of(assessments[index], WasAudited)) {
      audited += arithmetic;
      coverage.set_audited_operations(coverage.audited_operations() + 1);
    } else if (assessments[index].front().has_no_rule) {
      v1::Coverage::Unchecked*& unchecked = by_family[operation.family()];
      if (unchecked == nullptr) {
        unchecked = coverage.add_unchecked();
        unchecked->set_op(operation.family());
        unchecked->set_first_layer(operation.layer());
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
