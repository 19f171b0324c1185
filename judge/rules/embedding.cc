#include "judge/rules/embedding.h"

#include <cmath>
#include <map>

#include "judge/bounds/expectation.h"

namespace zooparity::audit::embedding {
namespace {

// Calls visit(position, row) for each index that lies in a matrix of so many rows.
template <typename Visit>
void ForEachPick(const Recorded& indices, int64_t rows, const Visit& visit) {
  for (int64_t position = 0; position < indices.size(); ++position) {
    const double index = std::trunc(indices[position]), length = static_cast<double>(rows);
    if (index >= -length && index < length)
      visit(position, static_cast<int64_t>(index < 0 ? index + length : index));
  }
}

}  // namespace

Expectations Forward(const Evidence& evidence) {
  const Recorded& weight = evidence[Role::kWeight];
  const int64_t features = weight.shape().c;
  Expectation y(evidence, 0, kWorstCase);
  ForEachPick(evidence[Role::kIndices], weight.shape().n, [&](int64_t position, int64_t row) {
    for (int64_t c = 0; c < features; ++c)
      y.Set(position * features + c, {weight.At(row, c, 0), 0});
  });
  return Only(std::move(y));
}

// The terms of a row may be added in any order, and each but the first is one rounding.
Expectations Backward(const Evidence& evidence) {
  const Recorded& dy = evidence[Role::kDy];
  const Nchw& shape = evidence.outputs[0].shape();
  const Rounding& rounding = evidence.rounding;
  Expectation dweight(evidence, 0, kWorstCase);
  std::map<int64_t, double> terms;
  ForEachPick(evidence[Role::kIndices], shape.n, [&](int64_t position, int64_t row) {
    ++terms[row];
    for (int64_t c = 0; c < shape.c; ++c) {
      dweight.exact[row * shape.c + c] += dy[position * shape.c + c];
      dweight.bound[row * shape.c + c] += std::abs(dy[position * shape.c + c]);
    }
  });
  for (const auto& [row, count] : terms) {
    for (int64_t i = row * shape.c; i < (row + 1) * shape.c; ++i)
      dweight.bound[i] = (count - 1) * rounding.unit * dweight.bound[i] + count * rounding.tiny;
  }
  return Only(std::move(dweight));
}

}  // namespace zooparity::audit::embedding
