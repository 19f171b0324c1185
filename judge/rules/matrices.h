#ifndef ZOOPARITY_JUDGE_RULES_MATRICES_H_
#define ZOOPARITY_JUDGE_RULES_MATRICES_H_

#include <cmath>

#include "judge/rules/convolution_screen.h"
#include "judge/rules/sums.h"

namespace zooparity::audit::matrices {

// The factors that one operand brings to a sum: a row of the left one, or a column of the right.
struct Line {
  // One large factor can make the running sum so large that the other terms all round alike,
  // although their factors differ. This gives SumShape::repeats for that, from the equal factors of
  // this line. `unit` is one unit of the running sum. Such a term errs by no more than its own
  // size, and the errors cancel once the other line spreads the terms over several units.
  ZOOPARITY_HOST_DEVICE double RepeatsBeside(const Line& other, double unit) const {
    const double size = 4 * near_size * other.mean, spread = near_size * other.deviation;
    if (unit == 0 || size == 0) return 0;
    return near_repeats * Smaller(size, unit) / Larger(spread, unit);
  }

  // The share of equal pairs in it, and the root of that.
  double share, root;
  // As EqualPairs::Repeats, for the factors that are equal to within a unit of the line's own sum;
  // and their size.
  double near_repeats, near_size;
  // The magnitude of the factors' mean, and their standard deviation.
  double mean, deviation;
};

// For each row of each matrix of a batch, or for each column.
template <typename E>
const Line* LinesOf(E& e, const typename E::Operand& batch, bool of_columns, double unit) {
  const Nchw& shape = batch.shape();
  const Nchw kept({shape.n, of_columns ? 1 : shape.c, of_columns ? shape.h : 1});
  const typename E::Surveyed survey = e.Survey(e.Terms(kept, batch));
  const ChannelSurvey* const sums = survey.sums;
  const auto terms = static_cast<double>(survey.terms);
  const EqualPairs* const equal = PairsOfFactors(e, survey.samples, survey.count, terms, unit);
  const EqualPairs* const near =
      e.PairsIn(survey.samples, Map<double>(e, survey.count, [=] ZOOPARITY_KERNEL(int64_t j) {
                  return unit * std::sqrt(sums[j].squares) / 2;
                }));
  return Map<Line>(e, survey.count, [=] ZOOPARITY_KERNEL(int64_t j) {
    const double mean = sums[j].total / terms;
    return Line{
        equal[j].share,         std::sqrt(equal[j].share),
        near[j].Repeats(terms), std::sqrt(Share(near[j].mean_product, near[j].share)),
        std::abs(mean),         std::sqrt(Larger(0, sums[j].squares / terms - mean * mean))};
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
  const Line *const of_rows = LinesOf(e, a, attributes.transpose_a(), rounding.unit),
                    *const of_columns = LinesOf(e, b, !attributes.transpose_b(), rounding.unit);
  e.ExpectAt(0, kWeightGradient, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const Line &row = of_rows[at.sample * rows + at.channel],
               &column = of_columns[at.sample * columns + at.pixel];
    const auto [sum, squares] = products(at);
    // Two terms are equal where both their factors are.
    double repeats = terms * Smaller(row.root, column.root);
    if (Larger(row.near_repeats, column.near_repeats) > repeats) {
      const double unit = rounding.unit * std::sqrt(squares + sum * sum);
      repeats =
          Larger(repeats, Larger(row.RepeatsBeside(column, unit), column.RepeatsBeside(row, unit)));
    }
    const double added = has_addend ? beta * addend.At(at.sample, at.channel, at.pixel) : 0,
                 exact = alpha * sum + added;
    return BoundedValue{
        exact, ProductSumBound({terms, alpha * alpha * squares + added * added, exact, repeats,
                                terms * Smaller(row.share, column.share)},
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
      Rule<E>{Product<E>}.WithScreen(Screen<E>).WithPartialSums(Always);
}

}  // namespace zooparity::audit::matrices

#endif  // ZOOPARITY_JUDGE_RULES_MATRICES_H_
