#include <algorithm>

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void Concat(const Call& call) {
  const Output& y = call.outputs[0];
  int64_t first = 0;
  for (const Input& x : call.inputs) {
    for (int64_t n = 0; n < x.shape.n; ++n) {
      std::copy_n(&x(n, 0), x.shape.c * x.shape.pixels(), &y(n, first));
    }
    first += x.shape.c;
  }
}

void Slice(const Call& call) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];
  const int64_t first = call.operation.attributes().first_channel();
  for (int64_t n = 0; n < y.shape.n; ++n) {
    std::copy_n(&x(n, first), y.shape.c * y.shape.pixels(), &y(n, 0));
  }
}

void Reshape(const Call& call) {
  std::ranges::copy(call.inputs[0].values, call.outputs[0].values.begin());
}

void Transpose(const Call& call) {
  const Input& x = call.inputs[0];
  const auto& permutation = call.operation.attributes().permutation();
  const std::vector<int> order(permutation.begin(), permutation.end());
  Shape shape = x.shape.axes();
  shape.resize(order.size());
  ForEachStrided(Permuted(shape, order), Permuted(StridesOf(shape), order),
                 [&](int64_t to, int64_t from) { call.outputs[0][to] = x[from]; });
}

}  // namespace

void AddMovements(Table& table) {
  table.Add(CONCAT, Concat);
  table.Add(SLICE, Slice);
  table.Add(RESHAPE, Reshape);
  table.Add(TRANSPOSE, Transpose);
}

}  // namespace zooparity::reference
