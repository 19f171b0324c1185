#include <algorithm>
#include <numeric>

#include "backends/audit/matrix_product.h"
#include "backends/audit/rules.h"
#include "backends/audit/transforms.h"

// Each pass is a matrix product with the unfolded image (im2col), one sample at a time. The same
// product of the squared operands gives the sum of the squared terms, which the bound needs.
// A dense layer is the 1x1 convolution of one-pixel images.

namespace zooparity::audit {
namespace {

Values Squared(std::span<const double> values) {
  Values squares(values.size());
  std::ranges::transform(values, squares.begin(), [](double value) { return value * value; });
  return squares;
}

// A matrix with a row for each input channel and tap, and a column for each output pixel.
class Patches {
 public:
  Patches(const Operation& operation, const Nchw& x, const Nchw& y)
      : window_(Slides::Of(operation)), x_(x), y_(y), values_(rows() * y.pixels()) {}

  int64_t rows() const { return x_.c * window_.taps(); }
  MatrixView matrix() const { return {values_.data(), rows(), y_.pixels()}; }
  double* data() { return values_.data(); }

  // Entries over the padding stay zero.
  void Unfold(const double* sample) {
    ForEachEntry([&](double& entry, int64_t pixel) { entry = sample[pixel]; });
  }
  // The transpose of Unfold: adds each entry to the pixel that it stands for.
  void FoldInto(double* sample) {
    ForEachEntry([&](const double& entry, int64_t pixel) { sample[pixel] += entry; });
  }
  void Square() {
    for (double& value : values_) value *= value;
  }

 private:
  template <typename Visit>
  void ForEachEntry(const Visit& visit) {
    const auto [rows, columns] = window_;
    double* entries = values_.data();
    for (int64_t channel = 0; channel < x_.c; ++channel) {
      for (int64_t tap = 0; tap < window_.taps(); ++tap) {
        for (int64_t h = 0; h < y_.h; ++h, entries += y_.w) {
          const int64_t row = rows.InputAt(h, tap / columns.size);
          if (row < 0 || row >= x_.h) continue;
          const int64_t first = x_.Index(0, channel, row);
          int64_t column = columns.InputAt(0, tap % columns.size);
          for (int64_t w = 0; w < y_.w; ++w, column += columns.stride) {
            if (column >= 0 && column < x_.w) visit(entries[w], first + column);
          }
        }
      }
    }
  }

  const Slides window_;
  const Nchw x_;
  const Nchw y_;
  Values values_;
};

std::span<const double> Sample(const Recorded& images, int64_t n) {
  return std::span(images.values)
      .subspan(images.shape.Index(n, 0), images.shape.c * images.shape.pixels());
}

// A row for each output channel.
MatrixView ByChannel(std::span<const double> values, int64_t channels) {
  return {values.data(), channels, std::ssize(values) / channels};
}

// `expected.bound` holds the sums of the squared terms on entry.
void BoundFromSquares(Expectation& expected, int64_t terms, const Rounding& rounding) {
  for (size_t i = 0; i < expected.bound.size(); ++i) {
    expected.bound[i] = ProductSumBound(
        {static_cast<double>(terms), expected.bound[i], expected.exact[i]}, rounding);
  }
}

Expectations Forward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &weight = evidence.inputs[1];
  const Nchw& y = evidence.outputs[0].shape;
  const Values squared_weight = Squared(weight.values);
  Patches patches(evidence.operation, x.shape, y);
  Expectation expected(evidence, 0, kProductSum);
  for (int64_t n = 0; n < y.n; ++n) {
    patches.Unfold(Sample(x, n).data());
    Multiply(ByChannel(weight.values, y.c), patches.matrix(), &expected.exact[y.Index(n, 0)]);
    patches.Square();
    Multiply(ByChannel(squared_weight, y.c), patches.matrix(), &expected.bound[y.Index(n, 0)]);
  }

  const bool has_bias = evidence.inputs.size() > 2;
  for (int64_t c = 0; has_bias && c < y.c; ++c) {
    const double bias = evidence.inputs[2][c];
    y.ForEachInChannel(c, [&](int64_t i) {
      expected.exact[i] += bias;
      expected.bound[i] += bias * bias;
    });
  }
  BoundFromSquares(expected, patches.rows() + (has_bias ? 1 : 0), evidence.rounding);
  AllowForwardTransform(evidence, expected);
  return Only(std::move(expected));
}

Expectations BackwardData(const Evidence& evidence) {
  const Recorded &dy = evidence.inputs[0], &weight = evidence.inputs[1];
  const Nchw& x = evidence.outputs[0].shape;
  const int64_t channels = dy.shape.c;
  const Values squared_weight = Squared(weight.values);
  Patches patches(evidence.operation, x, dy.shape);
  Expectation expected(evidence, 0, kProductSum);
  for (int64_t n = 0; n < x.n; ++n) {
    MultiplyLeftTransposed(ByChannel(weight.values, channels), ByChannel(Sample(dy, n), channels),
                           patches.data());
    patches.FoldInto(&expected.exact[x.Index(n, 0)]);
    MultiplyLeftTransposed(ByChannel(squared_weight, channels),
                           ByChannel(Squared(Sample(dy, n)), channels), patches.data());
    patches.FoldInto(&expected.bound[x.Index(n, 0)]);
  }
  BoundFromSquares(expected, channels * weight.shape.pixels(), evidence.rounding);
  AllowBackwardDataTransform(evidence, expected);
  return Only(std::move(expected));
}

// Bounds the elements of one output channel. On entry `bounds` holds the sums of their squared
// terms. The terms are products, too many to look at one by one, so dy stands for them: for how
// they repeat, and for how far their running sum strays before it cancels.
void BoundFilter(const Recorded& dy, int64_t channel, const Rounding& rounding,
                 std::span<double> drifts, std::span<double> bounds) {
  double energy = 0, running = 0, excursion = 0;
  dy.shape.ForEachInChannel(channel, [&](int64_t i) {
    energy += dy[i] * dy[i];
    running += dy[i];
    excursion = std::max(excursion, std::abs(running));
  });
  const auto terms = static_cast<double>(dy.shape.n * dy.shape.pixels());
  const double squares = std::accumulate(bounds.begin(), bounds.end(), 0.0);
  double repeats = 0, equals_per_term = 0;
  if (squares > 0 && energy > 0) {
    for (size_t i = 0; i < drifts.size(); ++i)
      drifts[i] = std::max(drifts[i], excursion * std::sqrt(bounds[i] / energy));
    // A unit of the running sum, divided by a typical x.
    const double drift = std::inner_product(drifts.begin(), drifts.end(), drifts.begin(), 0.0);
    const double unit_of_sum = rounding.unit * std::sqrt(energy * (1 + drift / squares));
    const EqualPairs pairs =
        SampleEqualPairs(dy.shape, channel, unit_of_sum / 16, [&](int64_t i) { return dy[i]; });
    repeats = pairs.Repeats(terms);
    equals_per_term = std::min(terms, terms * terms * pairs.mean_product / energy);
  }
  for (size_t i = 0; i < bounds.size(); ++i) {
    bounds[i] = ProductSumBound({terms, bounds[i], drifts[i], repeats, equals_per_term}, rounding);
  }
}

Expectation WeightGradient(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1];
  const int64_t channels = dy.shape.c;
  Patches patches(evidence.operation, x.shape, dy.shape);
  Expectation expected(evidence, 0, kWeightGradient);
  Values part(expected.exact.size()), drift(part.size());
  for (int64_t n = 0; n < x.shape.n; ++n) {
    patches.Unfold(Sample(x, n).data());
    MultiplyRightTransposed(ByChannel(Sample(dy, n), channels), patches.matrix(), part.data());
    for (size_t i = 0; i < part.size(); ++i) {
      expected.exact[i] += part[i];
      drift[i] += std::abs(part[i]);
    }
    patches.Square();
    MultiplyRightTransposed(ByChannel(Squared(Sample(dy, n)), channels), patches.matrix(),
                            part.data());
    for (size_t i = 0; i < part.size(); ++i) expected.bound[i] += part[i];
  }

  const int64_t rows = patches.rows();
  for (int64_t c = 0; c < channels; ++c) {
    BoundFilter(dy, c, evidence.rounding, std::span(drift).subspan(c * rows, rows),
                std::span(expected.bound).subspan(c * rows, rows));
  }
  AllowBackwardWeightsTransform(evidence, expected);
  // These sums are the longest and have the widest bounds, but each output channel has its own dy.
  // Truncating to TF32, though, shrinks every product alike.
  if (evidence.rounding.product_unit == 0) expected.independent_group = rows;
  return expected;
}

Expectations BackwardWeights(const Evidence& evidence) {
  Expectations expectations = Only(WeightGradient(evidence));
  if (evidence.outputs.size() > 1) {
    const Recorded& dy = evidence.inputs[1];
    Expectation& dbias = expectations.emplace_back(evidence, 1, kChannelSum);
    for (int64_t c = 0; c < dy.shape.c; ++c) {
      dbias.Set(c,
                SumOverChannel(dy.shape, c, evidence.rounding, [&](int64_t i) { return dy[i]; }));
    }
  }
  return expectations;
}

}  // namespace

void AddConvolutions(Rules& rules) {
  rules[CONVOLUTION] = rules[DENSE] = Forward;
  rules[CONVOLUTION_BACKWARD_DATA] = rules[DENSE_BACKWARD_DATA] = BackwardData;
  rules[CONVOLUTION_BACKWARD_WEIGHTS] = rules[DENSE_BACKWARD_WEIGHTS] = BackwardWeights;
}

}  // namespace zooparity::audit
