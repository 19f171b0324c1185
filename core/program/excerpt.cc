#include "core/program/excerpt.h"

#include <algorithm>

namespace zooparity {
namespace {

TensorId Adopt(const Program& program, TensorId id, Origin origin, Excerpt& excerpt) {
  const auto known = std::ranges::find(excerpt.tensors, id);
  if (known != excerpt.tensors.end()) return static_cast<TensorId>(known - excerpt.tensors.begin());
  Tensor& tensor = *excerpt.program.add_tensors() = program.tensors(id);
  tensor.set_origin(origin);
  excerpt.tensors.push_back(id);
  return excerpt.program.tensors_size() - 1;
}

}  // namespace

bool ReadsItsForward(const Program& program, const Operation& operation) {
  if (!operation.has_forward()) return false;
  const auto& results = program.operations(operation.forward()).outputs();
  return std::ranges::find_first_of(operation.inputs(), results) != operation.inputs().end();
}

Excerpt ExcerptOf(const Program& program, int operation) {
  Excerpt excerpt;
  excerpt.program.set_format_version(program.format_version());
  if (ReadsItsForward(program, program.operations(operation))) {
    excerpt.operations.push_back(program.operations(operation).forward());
  }
  excerpt.operations.push_back(operation);
  for (const int index : excerpt.operations) {
    Operation& copy = *excerpt.program.add_operations() = program.operations(index);
    copy.clear_forward();
    if (index != excerpt.operations.front()) copy.set_forward(0);
    for (TensorId& id : *copy.mutable_inputs()) id = Adopt(program, id, ORIGIN_BATCH, excerpt);
    for (TensorId& id : *copy.mutable_outputs()) id = Adopt(program, id, ORIGIN_COMPUTED, excerpt);
  }
  return excerpt;
}

}  // namespace zooparity
