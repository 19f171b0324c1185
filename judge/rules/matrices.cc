#include <cmath>
#include <optional>
#include <utility>

#include "judge/bounds/repeats.h"
#include "judge/rules/elementwise.h"
#include "judge/rules/matrix_product.h"
#include "judge/rules/rules.h"
#include "judge/rules/screens.h"

namespace zooparity::audit {
namespace {

MatrixView MatrixOf(const Values& values, const Nchw& shape, int64_t n) {
  return {&values[shape.Index(n, 0)], shape.c, shape.h};
}

// Either operand may be a weight, an activation or a gradient. So the sums have the limits of a
// weight's gradient, which assume the least of their terms.
Expectation ProductOf(const Evidence& evidence, const Recorded* addend, double alpha, double beta) {
  const Recorded &a = evidence.inputs[0], &b = evidence.inputs[1];
  const Nchw& shape = evidence.outputs[0].shape();
  const bool transpose_a = evidence.operation.attributes().transpose_a(),
             transpose_b = evidence.operation.attributes().transpose_b();
  const auto multiply = transpose_a   ? MultiplyLeftTransposed
                        : transpose_b ? MultiplyRightTransposed
                                      : Multiply;
  const int64_t depth = transpose_a ? a.shape().c : a.shape().h;
  const auto terms = static_cast<double>(depth);
  const Values a_squared = Squared(a.values()), b_squared = Squared(b.values());
  const double unit = evidence.rounding.unit;
  Expectation y(evidence, 0, kWeightGradient);

  for (int64_t n = 0; n < shape.n; ++n) {
    multiply(MatrixOf(a.values(), a.shape(), n), MatrixOf(b.values(), b.shape(), n),
             &y.exact[shape.Index(n, 0)]);
    multiply(MatrixOf(a_squared, a.shape(), n), MatrixOf(b_squared, b.shape(), n),
             &y.bound[shape.Index(n, 0)]);
    const Values column_shares = SharesOfEqualPairs(
        shape.h, depth,
        [&](int64_t j, int64_t k) { return transpose_b ? b.At(n, j, k) : b.At(n, k, j); }, unit);
    const Values row_shares = SharesOfEqualPairs(
        shape.c, depth,
        [&](int64_t i, int64_t k) { return transpose_a ? a.At(n, k, i) : a.At(n, i, k); }, unit);
    for (int64_t i = 0; i < shape.c; ++i) {
      for (int64_t j = 0, index = shape.Index(n, i); j < shape.h; ++j, ++index) {
        // Two terms are equal where both their factors are.
        const double share = std::min(row_shares[i], column_shares[j]);
        const double added = addend == nullptr ? 0 : beta * (*addend)[index];
        y.exact[index] = alpha * y.exact[index] + added;
        y.bound[index] = ProductSumBound({terms, alpha * alpha * y.bound[index] + added * added,
                                          y.exact[index], terms * std::sqrt(share), terms * share},
                                         evidence.rounding);
      }
    }
  }
  return y;
}

Expectations MatrixProduct(const Evidence& evidence) {
  return Only(ProductOf(evidence, nullptr, 1, 0));
}

Expectations MatrixProductAdd(const Evidence& evidence) {
  const auto& coefficients = evidence.operation.attributes().coefficients();
  return Only(ProductOf(evidence, &evidence.inputs[2], coefficients[0], coefficients[1]));
}

// The one matrix of a batch, with its rows as samples and its columns as channels.
Recorded AsRows(const Recorded& batch, bool transposed = false) {
  return batch.Permuted({transposed ? 2 : 1, transposed ? 1 : 2, 0, 3});
}

// If each row of the addend is the same, and neither it nor the product is scaled.
std::optional<Recorded> BiasOf(const Evidence& evidence) {
  const Recorded addend = AsRows(evidence.inputs[2]);
  const auto& coefficients = evidence.operation.attributes().coefficients();
  if (!addend.has_one_row() || coefficients[0] != 1 || coefficients[1] != 1) return std::nullopt;
  Values bias(addend.shape().c);
  for (int64_t c = 0; c < addend.shape().c; ++c) bias[c] = addend.At(0, c, 0);
  return ByChannel(std::move(bias));
}

}  // namespace

// One product is a dense layer, whose weight has a row for each column of the result.
Screening ScreenMatrixProduct(const Evidence& evidence) {
  const Recorded& y = evidence.outputs[0];
  if (y.shape().n > 1) return std::nullopt;
  const auto& attributes = evidence.operation.attributes();
  Operation operation;
  operation.set_opcode(DENSE);
  Evidence dense{operation,
                 evidence.rounding,
                 {AsRows(evidence.inputs[0], attributes.transpose_a()),
                  AsRows(evidence.inputs[1], !attributes.transpose_b())},
                 {AsRows(y)}};
  // The rule makes no room for a transform, whatever the kernel declares.
  dense.rounding.transform_growth = 0;
  if (evidence.inputs.size() > 2) {
    std::optional<Recorded> bias = BiasOf(evidence);
    if (!bias) return std::nullopt;
    dense.inputs.push_back(*std::move(bias));
  }
  return ScreenAsForward(dense, kWeightGradient, y);
}

void AddMatrixProducts(Rules& rules) {
  rules[MATRIX_PRODUCT] = MatrixProduct;
  rules[MATRIX_PRODUCT_ADD] = MatrixProductAdd;
}

}  // namespace zooparity::audit
