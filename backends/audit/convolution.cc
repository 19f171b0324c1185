#include <algorithm>
#include <numeric>

#include "backends/audit/matrix_product.h"
#include "backends/audit/rules.h"
#include "backends/audit/transforms.h"

// Each pass is a matrix product with the unfolded image (im2col), for one group of one sample at a
// time. The same product of the squared operands gives the sum of the squared terms, which the
// bound needs. A dense layer is the 1x1 convolution of one-pixel images.

namespace zooparity::audit {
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
MatrixView ByChannel(std::span<const double> values, int64_t channels) {
  return {values.data(), channels, std::ssize(values) / channels};
}

// One of `count` equal parts. Images have one for each group of each sample, weights for each
// group.
template <typename Vector>
auto Part(Vector& values, int64_t index, int64_t count) {
  const int64_t length = std::ssize(values) / count;
  return std::span(values).subspan(index * length, length);
}

// `expected.bound` holds the sums of the squared terms on entry. `weights_of` gives those that make
// one channel. Where they are equal, as in a model that has placeholders for weights, the channels
// of the layer before are equal too, and so the terms are.
template <typename WeightsOf>
void BoundFromSquares(const Evidence& evidence, int64_t count, const WeightsOf& weights_of,
                      Expectation& expected) {
  const Nchw& shape = evidence.outputs[0].shape;
  const auto terms = static_cast<double>(count);
  for (int64_t c = 0; c < shape.c; ++c) {
    const double share = ShareOfEqualPairs(count, weights_of(c), evidence.rounding.unit);
    shape.ForEachInChannel(c, [&, repeats = terms * std::sqrt(share)](int64_t i) {
      expected.bound[i] = ProductSumBound(
          {terms, expected.bound[i], expected.exact[i], repeats, terms * share}, evidence.rounding);
    });
  }
}

// Returns whether there is one. `expected.bound` holds the sums of the squared terms.
bool AddBias(const Evidence& evidence, Expectation& expected) {
  if (evidence.inputs.size() < 3) return false;
  const Nchw& y = evidence.outputs[0].shape;
  for (int64_t c = 0; c < y.c; ++c) {
    const double bias = evidence.inputs[2][c];
    y.ForEachInChannel(c, [&](int64_t i) {
      expected.exact[i] += bias;
      expected.bound[i] += bias * bias;
    });
  }
  return true;
}

Expectations Forward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &weight = evidence.inputs[1];
  const Nchw& y = evidence.outputs[0].shape;
  const int64_t groups = GroupsOf(evidence.operation), parts = y.n * groups,
                channels = y.c / groups;
  const Values squared_weight = Squared(weight.values);
  Patches patches(evidence.operation, x.shape, y);
  Expectation expected(evidence, 0, kProductSum);
  for (int64_t part = 0; part < parts; ++part) {
    patches.Unfold(Part(x.values, part, parts).data());
    Multiply(ByChannel(Part(weight.values, part % groups, groups), channels), patches.matrix(),
             Part(expected.exact, part, parts).data());
    patches.Square();
    Multiply(ByChannel(Part(squared_weight, part % groups, groups), channels), patches.matrix(),
             Part(expected.bound, part, parts).data());
  }
  const bool has_bias = AddBias(evidence, expected);
  const int64_t rows = patches.rows();
  const auto weights_of = [&](int64_t c) {
    return [&weight, rows, c](int64_t i) { return weight[c * rows + i % rows]; };
  };
  BoundFromSquares(evidence, rows + (has_bias ? 1 : 0), weights_of, expected);
  AllowForwardTransform(evidence, expected);
  return Only(std::move(expected));
}

Expectations BackwardData(const Evidence& evidence) {
  const Recorded &dy = evidence.inputs[0], &weight = evidence.inputs[1];
  const Nchw& x = evidence.outputs[0].shape;
  const int64_t groups = GroupsOf(evidence.operation), parts = x.n * groups,
                channels = dy.shape.c / groups;
  const Values squared_weight = Squared(weight.values);
  Patches patches(evidence.operation, x, dy.shape);
  Expectation expected(evidence, 0, kProductSum);
  for (int64_t part = 0; part < parts; ++part) {
    const std::span<const double> gradient = Part(dy.values, part, parts);
    MultiplyLeftTransposed(ByChannel(Part(weight.values, part % groups, groups), channels),
                           ByChannel(gradient, channels), patches.data());
    patches.FoldInto(Part(expected.exact, part, parts).data());
    MultiplyLeftTransposed(ByChannel(Part(squared_weight, part % groups, groups), channels),
                           ByChannel(Squared(gradient), channels), patches.data());
    patches.FoldInto(Part(expected.bound, part, parts).data());
  }
  AddBias(evidence, expected);
  const Nchw& filters = weight.shape;
  const auto weights_of = [&](int64_t c) {
    return [&, c](int64_t i) {
      return weight[filters.Index(c / filters.c * channels + i / filters.pixels(), c % filters.c) +
                    i % filters.pixels()];
    };
  };
  BoundFromSquares(evidence, channels * filters.pixels(), weights_of, expected);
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

// Equal filters give equal channels, whose gradients then round alike. Equal energy gives them
// away.
double CopiesOfAChannel(const Recorded& dy) {
  constexpr double kAlike = 1e-6;
  Values logarithms(dy.shape.c);
  for (int64_t c = 0; c < dy.shape.c; ++c) {
    double energy = 0;
    dy.shape.ForEachInChannel(c, [&](int64_t i) { energy += dy[i] * dy[i]; });
    logarithms[c] = energy > 0 ? std::log(energy) : NAN;
  }
  return 1 +
         static_cast<double>(dy.shape.c - 1) * FindEqualPairs(std::move(logarithms), kAlike).share;
}

Expectation WeightGradient(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1];
  const int64_t groups = GroupsOf(evidence.operation), parts = x.shape.n * groups,
                channels = dy.shape.c / groups;
  Patches patches(evidence.operation, x.shape, dy.shape);
  Expectation expected(evidence, 0, kWeightGradient);
  Values drift(expected.exact.size()), sums(drift.size() / groups);
  for (int64_t part = 0; part < parts; ++part) {
    const std::span<const double> gradient = Part(dy.values, part, parts);
    const size_t first = part % groups * sums.size();
    patches.Unfold(Part(x.values, part, parts).data());
    MultiplyRightTransposed(ByChannel(gradient, channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) {
      expected.exact[first + i] += sums[i];
      drift[first + i] += std::abs(sums[i]);
    }
    patches.Square();
    MultiplyRightTransposed(ByChannel(Squared(gradient), channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) expected.bound[first + i] += sums[i];
  }
  const int64_t rows = patches.rows();
  for (int64_t c = 0; c < dy.shape.c; ++c) {
    BoundFilter(dy, c, evidence.rounding, std::span(drift).subspan(c * rows, rows),
                std::span(expected.bound).subspan(c * rows, rows));
  }
  expected.copies = CopiesOfAChannel(dy);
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
  rules[CONVOLUTION_BACKWARD_DATA] = rules[DENSE_BACKWARD_DATA] = rules[TRANSPOSED_CONVOLUTION] =
      BackwardData;
  rules[CONVOLUTION_BACKWARD_WEIGHTS] = rules[DENSE_BACKWARD_WEIGHTS] = BackwardWeights;
}

}  // namespace zooparity::audit
