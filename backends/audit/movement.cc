#include <algorithm>

#include "backends/audit/rules.h"

// Copies are exact: their bound is zero.

namespace zooparity::audit {
namespace {

Expectations Concat(const Evidence& evidence) {
  Expectation y(evidence, 0, kWorstCase);
  auto next = y.exact.begin();
  for (int64_t n = 0; n < evidence.outputs[0].shape.n; ++n) {
    for (const Recorded& x : evidence.inputs) {
      next = std::copy_n(&x.values[x.shape.Index(n, 0)], x.shape.c * x.shape.pixels(), next);
    }
  }
  return Only(std::move(y));
}

Expectations Slice(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Nchw& shape = evidence.outputs[0].shape;
  const int64_t first = evidence.operation.attributes().first_channel();
  Expectation y(evidence, 0, kWorstCase);
  auto next = y.exact.begin();
  for (int64_t n = 0; n < shape.n; ++n) {
    next = std::copy_n(&x.values[x.shape.Index(n, first)], shape.c * shape.pixels(), next);
  }
  return Only(std::move(y));
}

Expectations Reshape(const Evidence& evidence) {
  Expectation y(evidence, 0, kWorstCase);
  y.exact = evidence.inputs[0].values;
  return Only(std::move(y));
}

Expectations Transpose(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Nchw& to = evidence.outputs[0].shape;
  std::vector<int> order = {0, 1, 2, 3};
  std::ranges::copy(evidence.operation.attributes().permutation(), order.begin());
  Expectation y(evidence, 0, kWorstCase);
  ForEachStrided({to.n, to.c, to.h, to.w},
                 Permuted({x.shape.Index(1, 0), x.shape.pixels(), x.shape.w, 1}, order),
                 [&](int64_t index, int64_t source) { y.exact[index] = x[source]; });
  return Only(std::move(y));
}

}  // namespace

void AddMovements(Rules& rules) {
  rules[CONCAT] = Concat;
  rules[SLICE] = Slice;
  rules[RESHAPE] = Reshape;
  rules[TRANSPOSE] = Transpose;
}

}  // namespace zooparity::audit
