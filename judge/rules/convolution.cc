#include "judge/rules/convolution.h"

#include <algorithm>
#include <numeric>

#include "judge/rules/matrix_product.h"
#include "judge/rules/rules.h"
#include "judge/rules/transforms.h"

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

// `weight_of(channel, i)` gives the weights that make one channel.
template <typename WeightOf>
std::vector<SumShape> SumsOfImage(const Evidence& evidence, int64_t count,
                                  const WeightOf& weight_of) {
  const auto terms = static_cast<double>(count);
  std::vector<SumShape> sums;
  for (const double share :
       SharesOfEqualPairs(evidence.outputs[0].shape().c, count, weight_of, evidence.rounding.unit))
    sums.push_back(SumWithWeights(terms, share));
  return sums;
}

// Adds the bias and the addend, if there are any. `expected.bound` holds the sums of the squared
// terms on entry.
void BoundImage(const Evidence& evidence, const std::vector<SumShape>& sums,
                Expectation& expected) {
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

void AddToPlanes(const Values& extras, Values& bounds) {
  for (int64_t plane = 0; plane < std::ssize(extras); ++plane) {
    for (double& bound : Part(bounds, plane, std::ssize(extras))) bound += extras[plane];
  }
}

Expectations Forward(const Evidence& evidence) {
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
  BoundImage(evidence, SumsOfForward(evidence), expected);
  AddToPlanes(ForwardTransformBounds(evidence), expected.bound);
  return Only(std::move(expected));
}

Expectations BackwardData(const Evidence& evidence) {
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
  BoundImage(evidence, SumsOfBackwardData(evidence), expected);
  AddToPlanes(BackwardDataTransformBounds(evidence), expected.bound);
  return Only(std::move(expected));
}

// Bounds the elements of one output channel. On entry `bounds` holds the sums of their squared
// terms. Their running sums stray, before they cancel, as that of dy does.
void BoundFilter(const Survey& dy, int64_t channel, double terms, const Rounding& rounding,
                 std::span<double> drifts, std::span<double> bounds) {
  const double energy = dy.channels[channel].squares, excursion = dy.channels[channel].excursion;
  const double squares = std::accumulate(bounds.begin(), bounds.end(), 0.0);
  SumShape sum{.terms = terms};
  if (squares > 0 && energy > 0) {
    for (size_t i = 0; i < drifts.size(); ++i)
      drifts[i] = std::max(drifts[i], excursion * std::sqrt(bounds[i] / energy));
    const double drift = std::inner_product(drifts.begin(), drifts.end(), drifts.begin(), 0.0);
    sum = SumOfFilterGradient(dy, channel, terms, std::sqrt(drift / squares), rounding);
  }
  for (size_t i = 0; i < bounds.size(); ++i) {
    sum.squares = bounds[i];
    sum.drift = drifts[i];
    bounds[i] = ProductSumBound(sum, rounding);
  }
}

Expectation WeightGradient(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1];
  const int64_t groups = GroupsOf(evidence.operation), parts = x.shape().n * groups,
                channels = dy.shape().c / groups;
  Patches patches(evidence.operation, x.shape(), dy.shape());
  Expectation expected(evidence, 0, kWeightGradient);
  Values drift(expected.exact.size()), sums(drift.size() / groups);
  for (int64_t part = 0; part < parts; ++part) {
    const std::span<const double> gradient = Part(dy.values(), part, parts);
    const size_t first = part % groups * sums.size();
    patches.Unfold(Part(x.values(), part, parts).data());
    MultiplyRightTransposed(AsMatrix(gradient, channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) {
      expected.exact[first + i] += sums[i];
      drift[first + i] += std::abs(sums[i]);
    }
    patches.Square();
    MultiplyRightTransposed(AsMatrix(Squared(gradient), channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) expected.bound[first + i] += sums[i];
  }
  const int64_t rows = patches.rows();
  const Survey survey(Terms::Of(dy));
  for (int64_t c = 0; c < dy.shape().c; ++c) {
    BoundFilter(survey, c, static_cast<double>(RowsOf(dy.shape())), evidence.rounding,
                std::span(drift).subspan(c * rows, rows),
                std::span(expected.bound).subspan(c * rows, rows));
  }
  Values energies(survey.channels.size());
  std::ranges::transform(survey.channels, energies.begin(), &ChannelSurvey::squares);
  expected.copies = CopiesOfAChannel(std::move(energies));
  AddToPlanes(BackwardWeightsTransformBounds(evidence), expected.bound);
  // These sums are the longest and have the widest bounds, but each output channel has its own dy.
  // Truncating to TF32, though, shrinks every product alike.
  if (evidence.rounding.product_unit == 0) expected.independent_group = rows;
  return expected;
}

Expectations BackwardWeights(const Evidence& evidence) {
  Expectations expectations = Only(WeightGradient(evidence));
  if (evidence.outputs.size() > 1) expectations.push_back(BiasGradient(evidence));
  return expectations;
}

}  // namespace

std::vector<SumShape> SumsOfForward(const Evidence& evidence) {
  const Recorded& weight = evidence.inputs[1];
  const int64_t taps = weight.shape().pixels(), inputs = weight.shape().c;
  return SumsOfImage(
      evidence, inputs * taps + std::ssize(evidence.inputs) - 2,
      [&](int64_t c, int64_t i) { return weight.At(c, i / taps % inputs, i % taps); });
}

std::vector<SumShape> SumsOfBackwardData(const Evidence& evidence) {
  const Recorded& weight = evidence.inputs[1];
  const int64_t taps = weight.shape().pixels(), inputs = weight.shape().c,
                outputs = weight.shape().n / GroupsOf(evidence.operation);
  return SumsOfImage(evidence, outputs * taps, [&](int64_t c, int64_t i) {
    return weight.At(c / inputs * outputs + i / taps, c % inputs, i % taps);
  });
}

SumShape SumOfFilterGradient(const Survey& dy, int64_t channel, double terms, double relative_drift,
                             const Rounding& rounding) {
  const ChannelSurvey& survey = dy.channels[channel];
  return survey.SumOfProducts(
      terms, relative_drift,
      dy.samples.PairsIn(channel, survey.ProductTolerance(relative_drift, rounding)));
}

// Equal filters give equal channels, whose gradients then round alike. Equal energy gives them
// away.
double CopiesOfAChannel(Values energies) {
  constexpr double kAlike = 1e-6;
  const auto others = static_cast<double>(energies.size() - 1);
  for (double& energy : energies) energy = energy > 0 ? std::log(energy) : NAN;
  return 1 + others * FindEqualPairs(std::move(energies), kAlike).share;
}

Expectation BiasGradient(const Evidence& evidence) {
  Expectation dbias(evidence, 1, kChannelSum);
  dbias.SetAll(SumChannels(Terms::Of(evidence.inputs[1]), evidence.rounding));
  return dbias;
}

void AddConvolutions(Rules& rules) {
  rules[CONVOLUTION] = rules[DENSE] = Forward;
  rules[CONVOLUTION_BACKWARD_DATA] = rules[DENSE_BACKWARD_DATA] = rules[TRANSPOSED_CONVOLUTION] =
      BackwardData;
  rules[CONVOLUTION_BACKWARD_WEIGHTS] = rules[DENSE_BACKWARD_WEIGHTS] = BackwardWeights;
}

}  // namespace zooparity::audit
