#include "judge/rules/attention.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/program/formats.h"
#include "judge/bounds/expectation.h"
#include "judge/rules/matrix_product.h"

// A fused kernel keeps neither its scores nor its probabilities, so each cannot be judged on its
// own. Their bounds are carried through to the results, for one head of one sample at a time.

namespace zooparity::audit::attention {
namespace {

// Kernels for tensor cores make an fp32 product from three in TF32, and drop the smallest part.
constexpr double kSplitProductUnits = 8;

struct Matrix {
  Matrix(int64_t rows, int64_t columns)
      : rows(rows), columns(columns), exact(rows * columns), bound(exact.size()) {}

  MatrixView View(const Values& values) const { return {values.data(), rows, columns}; }

  int64_t rows, columns;
  Values exact, bound;
};

Matrix HeadOf(const Recorded& tensor, int64_t head) {
  Matrix matrix(tensor.shape().h, tensor.shape().w);
  std::copy_n(&tensor.values()[head * tensor.shape().pixels()], tensor.shape().pixels(),
              matrix.exact.begin());
  return matrix;
}

void Store(const Matrix& matrix, int64_t head, Expectation& expected) {
  std::ranges::copy(matrix.exact, &expected.exact[head * matrix.exact.size()]);
  std::ranges::copy(matrix.bound, &expected.bound[head * matrix.bound.size()]);
}

// The error of a sum of `terms` products, as a share of the sum of their magnitudes.
double ErrorOfTerms(int64_t terms, const Rounding& rounding) {
  return rounding.unit * (std::sqrt(terms) + kSplitProductUnits) + rounding.product_unit;
}

// Tensor cores truncate their running sum, which shrinks it by this share.
double Shrinkage(int64_t terms, const Rounding& rounding) {
  return rounding.unit * static_cast<double>(terms) / 2;
}

enum class Transposed : uint8_t { kNeither, kLeft, kRight };

// `right` is exact.
Matrix Product(const Matrix& left, const Matrix& right, Transposed which,
               const Rounding& rounding) {
  const bool of_left = which == Transposed::kLeft, of_right = which == Transposed::kRight;
  const auto multiply = of_left    ? MultiplyLeftTransposed
                        : of_right ? MultiplyRightTransposed
                                   : Multiply;
  const int64_t terms = of_left ? left.rows : left.columns;
  Matrix product(of_left ? left.columns : left.rows, of_right ? right.rows : right.columns);
  multiply(left.View(left.exact), right.View(right.exact), product.exact.data());

  Values errors(left.exact.size()), magnitudes(right.exact.size());
  std::ranges::transform(left.exact, left.bound, errors.begin(),
                         [&, share = ErrorOfTerms(terms, rounding)](double value, double bound) {
                           return bound + share * std::abs(value) + rounding.tiny;
                         });
  std::ranges::transform(right.exact, magnitudes.begin(),
                         [](double value) { return std::abs(value); });
  multiply(left.View(errors), right.View(magnitudes), product.bound.data());
  for (size_t i = 0; i < product.bound.size(); ++i)
    product.bound[i] += Shrinkage(terms, rounding) * std::abs(product.exact[i]) + rounding.tiny;
  return product;
}

// A kernel for 16 bits rounds the probabilities, and the scores' gradient, before it multiplies
// them. Those roundings are independent unless the terms are equal, which the last term covers.
Matrix ProductOfRounded(const Matrix& left, const Matrix& right, Transposed which,
                        const Evidence& evidence) {
  const Rounding& rounding = evidence.rounding;
  Matrix product = Product(left, right, which, rounding);
  if (rounding.narrow_unit == 0) return product;
  const double least_normal = std::ldexp(1, FormatOf(evidence.outputs[0].type()).least_exponent);
  Values of_left = Squared(left.exact), squares(product.exact.size());
  for (double& square : of_left) square += square == 0 ? 0 : least_normal * least_normal;
  const Values of_right = Squared(right.exact);
  (which == Transposed::kLeft ? MultiplyLeftTransposed : Multiply)(
      left.View(of_left), right.View(of_right), squares.data());
  for (size_t i = 0; i < squares.size(); ++i)
    product.bound[i] +=
        rounding.narrow_unit * (3 * std::sqrt(squares[i]) + std::abs(product.exact[i]));
  return product;
}

// The mask is the input after the first `operands`, if there is one.
Matrix Scores(const Evidence& evidence, int64_t head, size_t operands) {
  const Rounding& rounding = evidence.rounding;
  const double scale = evidence.operation.attributes().coefficients(0);
  const int64_t heads = evidence.inputs[0].shape().c;
  Matrix scores = Product(HeadOf(evidence.inputs[0], head), HeadOf(evidence.inputs[1], head),
                          Transposed::kRight, rounding);
  for (int64_t row = 0, i = 0; row < scores.rows; ++row) {
    for (int64_t column = 0; column < scores.columns; ++column, ++i) {
      scores.exact[i] *= scale;
      scores.bound[i] =
          std::abs(scale) * scores.bound[i] + 2 * rounding.unit * std::abs(scores.exact[i]);
      if (evidence.inputs.size() == operands) continue;
      const Recorded& mask = evidence.inputs[operands];
      const Nchw& its = mask.shape();
      scores.exact[i] +=
          mask[its.Index(head / heads % its.n, head % heads % its.c, row % its.h, column % its.w)];
    }
  }
  return scores;
}

// The factors are the second input after the first `operands`, if there is one. A kernel may hold
// them in the format of its operands.
Matrix AfterDropout(Matrix matrix, const Evidence& evidence, int64_t head, size_t operands) {
  if (evidence.inputs.size() < operands + 2) return matrix;
  const Values factors = HeadOf(evidence.inputs[operands + 1], head).exact;
  const double unit = 4 * evidence.rounding.unit + evidence.rounding.narrow_unit;
  for (size_t i = 0; i < factors.size(); ++i) {
    matrix.exact[i] *= factors[i];
    matrix.bound[i] = std::abs(factors[i]) * matrix.bound[i] + unit * std::abs(matrix.exact[i]);
  }
  return matrix;
}

// Turns one score into exp(score - log_sum).
void Exponentiate(double log_sum, const Rounding& rounding, double& exact, double& bound) {
  // Beyond this, a result holds no digit of the exact one anyway.
  constexpr double kLargestError = 60;
  const double error =
      bound + rounding.unit * (kExpUnits + 2 * (std::abs(exact) + std::abs(log_sum)));
  exact = exact == -INFINITY ? 0 : std::exp(exact - log_sum);
  bound = exact * (error < 0.01 ? 1.01 * error : std::expm1(std::min(error, kLargestError)));
}

// Returns the logarithm of the row's sum.
BoundedValue Softmax(std::span<double> row, std::span<double> bounds, const Rounding& rounding) {
  const double largest = std::ranges::max(row);
  double sum = 0;
  for (const double score : row) sum += std::exp(score - largest);
  // A row that is masked whole attends to nothing.
  const double log_sum = largest == -INFINITY ? 0 : largest + std::log(sum);
  double shared = ErrorOfTerms(std::ssize(row), rounding);
  for (size_t j = 0; j < row.size(); ++j) {
    Exponentiate(log_sum, rounding, row[j], bounds[j]);
    shared += bounds[j];
  }
  for (size_t j = 0; j < row.size(); ++j) bounds[j] += row[j] * shared;
  // A kernel for 16 bits needs its exponentials no more exactly than that, and may approximate
  // them.
  return {largest == -INFINITY ? NAN : log_sum,
          shared + 4 * rounding.unit * std::abs(log_sum) + rounding.narrow_unit};
}

}  // namespace

Expectations Forward(const Evidence& evidence) {
  const Nchw& shape = evidence.outputs[0].shape();
  Expectations expectations = Only({evidence, 0, kWorstCase});
  if (evidence.outputs.size() > 1) expectations.emplace_back(evidence, 1, kWorstCase);
  for (int64_t head = 0; head < shape.n * shape.c; ++head) {
    Matrix weights = Scores(evidence, head, 3);
    for (int64_t row = 0; row < weights.rows; ++row) {
      const auto part = [&](Values& values) {
        return std::span(values).subspan(row * weights.columns, weights.columns);
      };
      const BoundedValue log_sum =
          Softmax(part(weights.exact), part(weights.bound), evidence.rounding);
      if (evidence.outputs.size() == 1) continue;
      const int64_t index = head * weights.rows + row;
      expectations[1].Set(
          index, std::isnan(log_sum.exact) ? BoundedValue{evidence.outputs[1][index], 0} : log_sum);
    }
    weights = AfterDropout(std::move(weights), evidence, head, 3);
    Store(
        ProductOfRounded(weights, HeadOf(evidence.inputs[2], head), Transposed::kNeither, evidence),
        head, expectations[0]);
  }
  return expectations;
}

Expectations Backward(const Evidence& evidence) {
  const Rounding& rounding = evidence.rounding;
  const Recorded &y = evidence.inputs[3], &log_sums = evidence.inputs[4];
  const double scale = evidence.operation.attributes().coefficients(0);
  Expectations gradients;
  for (int output = 0; output < 3; ++output) gradients.emplace_back(evidence, output, kWorstCase);
  for (int64_t head = 0; head < y.shape().n * y.shape().c; ++head) {
    const Matrix dy = HeadOf(evidence.inputs[5], head);
    Matrix weights = Scores(evidence, head, 6),
           dscores = Product(dy, HeadOf(evidence.inputs[2], head), Transposed::kRight, rounding);
    dscores = AfterDropout(std::move(dscores), evidence, head, 6);
    for (int64_t row = 0, i = 0; row < weights.rows; ++row) {
      double offset = 0, magnitude = 0;
      for (int64_t k = row * dy.columns; k < (row + 1) * dy.columns; ++k) {
        const double term = dy.exact[k] * y[head * y.shape().pixels() + k];
        offset += term;
        magnitude += std::abs(term);
      }
      const double offset_bound = ErrorOfTerms(dy.columns, rounding) * magnitude;
      for (int64_t column = 0; column < weights.columns; ++column, ++i) {
        Exponentiate(log_sums[head * weights.rows + row], rounding, weights.exact[i],
                     weights.bound[i]);
        const double excess = dscores.exact[i] - offset,
                     excess_bound =
                         dscores.bound[i] + offset_bound + 4 * rounding.unit * std::abs(excess);
        dscores.exact[i] = scale * weights.exact[i] * excess;
        dscores.bound[i] = std::abs(scale) *
                           (weights.bound[i] * std::abs(excess) + weights.exact[i] * excess_bound);
      }
    }
    Store(
        ProductOfRounded(dscores, HeadOf(evidence.inputs[1], head), Transposed::kNeither, evidence),
        head, gradients[0]);
    Store(ProductOfRounded(dscores, HeadOf(evidence.inputs[0], head), Transposed::kLeft, evidence),
          head, gradients[1]);
    weights = AfterDropout(std::move(weights), evidence, head, 6);
    Store(ProductOfRounded(weights, dy, Transposed::kLeft, evidence), head, gradients[2]);
  }
  return gradients;
}

}  // namespace zooparity::audit::attention
