#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void Multiply(const Call& call) {
  const Input &x = call.inputs[0], &factor = call.inputs[1];
  x.shape.ForEachWith(factor.shape,
                      [&](int64_t i, int64_t j) { call.outputs[0][i] = x[i] * factor[j]; });
}

void Add(const Call& call) {
  const Input &x = call.inputs[0], &term = call.inputs[1];
  x.shape.ForEachWith(term.shape,
                      [&](int64_t i, int64_t j) { call.outputs[0][i] = x[i] + term[j]; });
}

void Reduce(const Call& call) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];
  x.shape.ForEachWith(y.shape, [&](int64_t i, int64_t j) {
    y[j] += call.inputs.size() > 1 ? x[i] * call.inputs[1][i] : x[i];
  });
}

}  // namespace

void AddBroadcasts(Table& table) {
  table.Add(MULTIPLY, Multiply);
  table.Add(BROADCAST_ADD, Add);
  table.Add(REDUCE_SUM, Reduce);
}

}  // namespace zooparity::reference
