#include "judge/rules/convolution.h"

#include <algorithm>
#include <numeric>

#include "judge/bounds/expectation.h"
#include "judge/bounds/repeats.h"
#include "judge/rules/activation_functions.h"
#include "judge/rules/matrix_product.h"

// Each pass is a matrix product with the unfolded image (im2col), for one group of one sample at a
// time. The same product of the squared operands gives the sum of the squared terms, which the
// bound needs.

namespace zooparity::audit::convolution {
namespace {

// A matrix with a row for each input channel of a group and each tap, and a column for each output
// pixel.
class Patches {
 public:
  Patches(const Operation& operation, const Nchw& x, const Nchw& y)
      : window_(Slides::Of(operation)),
        channels_(x.c / GroupsOf(operation)),
        x_(x),
        y_(y),
        values_(rows() * y.pixels()) {}

  int64_t rows() const { return channels_ * window_.taps(); }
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
    for (int64_t channel = 0; channel < channels_; ++channel) {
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
  const int64_t channels_;
  const Nchw x_;
  const Nchw y_;
  Values values_;
};

// A row for each output channel.
MatrixView AsMatrix(std::span<const double> values, int64_t channels) {
  return {values.data(), channels, std::ssize(values) / channels};
}

// One of `count` equal parts. Images have one for each group of each sample, weights for each
// group.
template <typename Vector>
auto Part(Vector& values, int64_t index, int64_t count) {
  const int64_t length = std::ssize(values) / count;
  return std::span(values).subspan(index * length, length);
}

// Adds the bias and the addend, if there are any. `expected.bound` holds the sums of the squared
// terms on entry.
void BoundImage(const Evidence& evidence, const SumShape* sums, Expectation& expected) {
  const Nchw& shape = evidence.outputs[0].shape();
  const bool has_addend = evidence.operation.attributes().has_addend();
  const bool has_bias = evidence.inputs.size() > (has_addend ? 3 : 2);
  for (int64_t c = 0; c < shape.c; ++c) {
    const double bias = has_bias ? evidence.inputs.back()[c] : 0;
    SumShape sum = sums[c];
    shape.ForEachInChannel(c, [&](int64_t i) {
      const double addend = has_addend ? evidence.inputs[2][i] : 0;
      sum.squares = expected.bound[i] + bias * bias + addend * addend;
      // The addend may come first or last.
      sum.drift =
          std::max(std::abs(expected.exact[i] + bias), std::abs(expected.exact[i] + bias + addend));
      expected.exact[i] += bias + addend;
      expected.bound[i] = ProductSumBound(sum, evidence.rounding);
    });
  }
}

// `extras` is null, or has one number for each plane of the result.
void AddToPlanes(const double* extras, const Nchw& shape, Values& bounds) {
  const int64_t planes = shape.n * shape.c;
  for (int64_t plane = 0; extras != nullptr && plane < planes; ++plane) {
    for (double& bound : Part(bounds, plane, planes)) bound += extras[plane];
  }
}

// What lies inside a fused kernel is never recorded, so the sum's bound is carried through the
// activation. The function's own bound is a worst case, and keeps its factor under typical limits.
void Activate(const ActivationFunction& function, const Rounding& rounding, Expectation& expected) {
  const double slope = function.SteepestSlope();
  for (int64_t i = 0; i < std::ssize(expected.exact); ++i) {
    const Local local = function.At(expected.exact[i]);
    expected.Set(i, {local.value,
                     slope * expected.bound[i] +
                         kWorstCase.element * (rounding.unit * local.value_units + rounding.tiny)});
  }
}

// These two leave the sums of the squared terms in `bound`.
Expectation ForwardSums(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &weight = evidence.inputs[1];
  const Nchw& y = evidence.outputs[0].shape();
  const int64_t groups = GroupsOf(evidence.operation), parts = y.n * groups,
                channels = y.c / groups;
  const Values squared_weight = Squared(weight.values());
  Patches patches(evidence.operation, x.shape(), y);
  Expectation expected(evidence, 0, kProductSum);
  for (int64_t part = 0; part < parts; ++part) {
    patches.Unfold(Part(x.values(), part, parts).data());
    Multiply(AsMatrix(Part(weight.values(), part % groups, groups), channels), patches.matrix(),
             Part(expected.exact, part, parts).data());
    patches.Square();
    Multiply(AsMatrix(Part(squared_weight, part % groups, groups), channels), patches.matrix(),
             Part(expected.bound, part, parts).data());
  }
  return expected;
}

Expectation BackwardDataSums(const Evidence& evidence) {
  const Recorded &dy = evidence.inputs[0], &weight = evidence.inputs[1];
  const Nchw& x = evidence.outputs[0].shape();
  const int64_t groups = GroupsOf(evidence.operation), parts = x.n * groups,
                channels = dy.shape().c / groups;
  const Values squared_weight = Squared(weight.values());
  Patches patches(evidence.operation, x, dy.shape());
  Expectation expected(evidence, 0, kProductSum);
  for (int64_t part = 0; part < parts; ++part) {
    const std::span<const double> gradient = Part(dy.values(), part, parts);
    MultiplyLeftTransposed(AsMatrix(Part(weight.values(), part % groups, groups), channels),
                           AsMatrix(gradient, channels), patches.data());
    patches.FoldInto(Part(expected.exact, part, parts).data());
    MultiplyLeftTransposed(AsMatrix(Part(squared_weight, part % groups, groups), channels),
                           AsMatrix(Squared(gradient), channels), patches.data());
    patches.FoldInto(Part(expected.bound, part, parts).data());
  }
  return expected;
}

// The same, and `drifts` gets the sums of the magnitudes of the per-sample sums.
Expectation FilterSums(const Evidence& evidence, Values& drifts) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1];
  const int64_t groups = GroupsOf(evidence.operation), parts = x.shape().n * groups,
                channels = dy.shape().c / groups;
  Patches patches(evidence.operation, x.shape(), dy.shape());
  Expectation expected(evidence, 0, kWeightGradient);
  drifts.assign(expected.exact.size(), 0);
  Values sums(drifts.size() / groups);
  for (int64_t part = 0; part < parts; ++part) {
    const std::span<const double> gradient = Part(dy.values(), part, parts);
    const size_t first = part % groups * sums.size();
    patches.Unfold(Part(x.values(), part, parts).data());
    MultiplyRightTransposed(AsMatrix(gradient, channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) {
      expected.exact[first + i] += sums[i];
      drifts[first + i] += std::abs(sums[i]);
    }
    patches.Square();
    MultiplyRightTransposed(AsMatrix(Squared(gradient), channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) expected.bound[first + i] += sums[i];
  }
  return expected;
}

// A filter's running sums stray, before they cancel, as that of its channel of dy does. This raises
// their drifts to that, and returns the filter's relative drift. It is NaN if all terms are zero.
double RaiseDrifts(const ChannelSurvey& dy, std::span<const double> squares,
                   std::span<double> drifts) {
  const double all_squares = std::accumulate(squares.begin(), squares.end(), 0.0);
  const bool has_terms = all_squares > 0 && dy.squares > 0;
  if (!has_terms) return NAN;
  for (size_t i = 0; i < drifts.size(); ++i)
    drifts[i] = std::max(drifts[i], dy.excursion * std::sqrt(squares[i] / dy.squares));
  return std::sqrt(std::inner_product(drifts.begin(), drifts.end(), drifts.begin(), 0.0) /
                   all_squares);
}

// A transform divides by its number of points only at the end, and so can overflow on the way to a
// finite result. Its plane is a tile of 32 by 32, or the image padded to powers of two.
double HeadroomOfTransform(const Evidence& evidence) {
  if (evidence.rounding.transform_growth == 0) return 1;
  const int64_t pixels =
      std::max(evidence.inputs[0].shape().pixels(), evidence.outputs[0].shape().pixels());
  return std::max(32.0 * 32, 4 * static_cast<double>(pixels));
}

}  // namespace

Expectation ImageInFull(const Evidence& evidence, Direction direction, const SumShape* sums,
                        const double* transform) {
  Expectation expected =
      direction == Direction::kForward ? ForwardSums(evidence) : BackwardDataSums(evidence);
  BoundImage(evidence, sums, expected);
  AddToPlanes(transform, evidence.outputs[0].shape(), expected.bound);
  expected.headroom = HeadroomOfTransform(evidence);
  if (evidence.operation.opcode() == FUSED_CONVOLUTION && evidence.attributes().has_activation())
    Activate(ActivationFunction(evidence.attributes().activation()), evidence.rounding, expected);
  return expected;
}

Expectation FiltersInFull(const Evidence& evidence, const ChannelSurvey* dy,
                          const std::function<const SumShape*(const double*)>& sums_of_drifts,
                          const double* transform) {
  const Nchw& shape = evidence.outputs[0].shape();
  const int64_t length = shape.c * shape.pixels();
  Values drifts, relative_drifts(shape.n), energies(shape.n);
  Expectation expected = FilterSums(evidence, drifts);
  for (int64_t k = 0; k < shape.n; ++k) {
    relative_drifts[k] =
        RaiseDrifts(dy[k], Part(expected.bound, k, shape.n), Part(drifts, k, shape.n));
    energies[k] = dy[k].squares;
  }
  const SumShape* const sums = sums_of_drifts(relative_drifts.data());
  for (int64_t k = 0; k < shape.n; ++k) {
    SumShape sum = std::isnan(relative_drifts[k]) ? SumShape{.terms = sums[k].terms} : sums[k];
    for (int64_t i = k * length; i < (k + 1) * length; ++i) {
      sum.squares = expected.bound[i];
      sum.drift = drifts[i];
      expected.bound[i] = ProductSumBound(sum, evidence.rounding);
    }
  }
  expected.copies = CopiesOfAChannel(std::move(energies));
  AddToPlanes(transform, shape, expected.bound);
  expected.headroom = HeadroomOfTransform(evidence);
  // These sums are the longest and have the widest bounds, but each output channel has its own dy.
  // Truncating to TF32, though, shrinks every product alike.
  if (evidence.rounding.product_unit == 0) expected.independent_group = length;
  return expected;
}

}  // namespace zooparity::audit::convolution
