#ifndef ZOOPARITY_JUDGE_RULES_MATRICES_H_
#define ZOOPARITY_JUDGE_RULES_MATRICES_H_

#include <cmath>

#include "judge/rules/convolution_screen.h"
#include "judge/rules/product_terms.h"
#include "judge/rules/sums.h"

namespace zooparity::audit::matrices {

// For each row of each matrix of a batch, or for each column: the share of equal pairs in it, and
// the root of that.
template <typename E>
const Pair* SharesAlong(E& e, const typename E::Operand& batch, bool of_columns, double unit) {
  const Nchw& shape = batch.shape();
  const auto matrices = e.Elements(batch);
  const int64_t lines = of_columns ? shape.h : shape.c, depth = of_columns ? shape.c : shape.h;
  const EqualPairs* const pairs =
      EqualFactors(e, shape.n * lines, depth, unit, [=] ZOOPARITY_KERNEL(int64_t line, int64_t k) {
        return of_columns ? matrices.At(line / lines, k, line % lines)
                          : matrices.At(line / lines, line % lines, k);
      });
  return Map<Pair>(e, shape.n * lines, [=] ZOOPARITY_KERNEL(int64_t line) {
    return Pair{pairs[line].share, std::sqrt(pairs[line].share)};
  });
}

// Either operand may be a weight, an activation or a gradient. So the sums have the limits of a
// weight's gradient, which assume the least of their terms.
template <typename E>
void Product(E& e, const EvidenceFor<E>& evidence) {
  const auto &a = evidence.inputs[0], &b = evidence.inputs[1];
  const Attributes& attributes = evidence.attributes();
  const bool has_addend = evidence.inputs.size() > 2;
  const double alpha = has_addend ? attributes.coefficients(0) : 1,
               beta = has_addend ? attributes.coefficients(1) : 0,
               terms = static_cast<double>(attributes.transpose_a() ? a.shape().c : a.shape().h);
  const int64_t rows = evidence.outputs[0].shape().c, columns = evidence.outputs[0].shape().h;
  const Rounding rounding = evidence.rounding;
  const auto products = e.Products(a, b, attributes.transpose_a(), attributes.transpose_b());
  const auto addend = e.Elements(evidence.inputs.back());
  const Pair *const of_rows = SharesAlong(e, a, attributes.transpose_a(), rounding.unit),
                    *const of_columns = SharesAlong(e, b, !attributes.transpose_b(), rounding.unit);
  e.ExpectAt(0, kWeightGradient, [=] ZOOPARITY_KERNEL(Coordinates at) {
    // Two terms are equal where both their factors are.
    const Pair row = of_rows[at.sample * rows + at.channel],
               column = of_columns[at.sample * columns + at.pixel];
    const double share = Smaller(row.first, column.first),
                 root = Smaller(row.second, column.second);
    const auto [sum, squares] = products(at);
    const double added = has_addend ? beta * addend.At(at.sample, at.channel, at.pixel) : 0,
                 exact = alpha * sum + added;
    return BoundedValue{exact, ProductSumBound({terms, alpha * alpha * squares + added * added,
                                                exact, terms * root, terms * share},
                                               rounding)};
  });
}

// One product is a dense layer, whose weight has a row for each column of the result. An addend is
// its bias if all its rows are the same, and nothing is scaled.
template <typename E>
void Screen(E& e, const EvidenceFor<E>& evidence) {
  if (evidence.outputs[0].shape().n > 1) return;
  const Attributes& attributes = evidence.attributes();
  const Operation without_windows;
  EvidenceFor<E> dense{without_windows,
                       evidence.rounding,
                       {e.AsRows(evidence.inputs[0], attributes.transpose_a()),
                        e.AsRows(evidence.inputs[1], !attributes.transpose_b())},
                       {e.AsRows(evidence.outputs[0], false)}};
  // The rule makes no room for a transform, whatever the kernel declares.
  dense.rounding.transform_growth = 0;
  const bool has_addend = evidence.inputs.size() > 2;
  if (has_addend) {
    dense.inputs.push_back(e.AsRows(evidence.inputs[2], false));
    if (!dense.inputs[2].has_one_row() || attributes.coefficients(0) != 1 ||
        attributes.coefficients(1) != 1)
      return;
  }
  convolution::ScreenImage(e, dense, Direction::kForward, has_addend ? &dense.inputs[2] : nullptr,
                           kWeightGradient);
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[MATRIX_PRODUCT] = rules[MATRIX_PRODUCT_ADD] =
      Rule<E>{Product<E>}.WithScreen(Screen<E>).WithPartialSums(Always).WithTerms(
          TermsOfMatrixProduct);
}

}  // namespace zooparity::audit::matrices

#endif  // ZOOPARITY_JUDGE_RULES_MATRICES_H_
