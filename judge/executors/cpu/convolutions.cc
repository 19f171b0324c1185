#include "judge/executors/cpu/convolutions.h"

#include <array>
#include <cmath>
#include <span>

#include "judge/bounds/expectation.h"
#include "judge/rules/matrix_product.h"

// Each pass is a matrix product with the unfolded image (im2col), for one group of one sample at a
// time. The same product of the squared operands gives the sum of the squared terms, which the
// bound needs.

namespace zooparity::audit {
namespace {

// A matrix with a row for each input channel of a group and each tap, and a column for each output
// pixel.
class Patches {
 public:
  Patches(const Windowing& windowing, int64_t channels)
      : window_(windowing.slides),
        channels_(channels),
        x_(windowing.x),
        y_(windowing.y),
        values_(rows() * y_.pixels()) {}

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
    const auto [rows, columns, depth] = window_;
    const auto [layers, height, width] = x_.volume();
    const std::array<int64_t, 3> outputs = y_.volume();
    double* entries = values_.data();
    for (int64_t channel = 0; channel < channels_; ++channel) {
      for (int64_t tap = 0; tap < window_.taps(); ++tap) {
        for (int64_t line = 0; line < outputs[0] * outputs[1]; ++line, entries += outputs[2]) {
          const int64_t layer = depth.InputAt(line / outputs[1], tap / columns.size / rows.size),
                        row = rows.InputAt(line % outputs[1], tap / columns.size % rows.size);
          if (layer < 0 || layer >= layers || row < 0 || row >= height) continue;
          const int64_t first = ((channel * layers + layer) * height + row) * width;
          int64_t column = columns.InputAt(0, tap % columns.size);
          for (int64_t w = 0; w < outputs[2]; ++w, column += columns.stride) {
            if (column >= 0 && column < width) visit(entries[w], first + column);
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

}  // namespace

ImageTerms ConvolveInFull(const Recorded& source, const Recorded& filters,
                          const Windowing& windowing, Direction direction) {
  const int64_t groups = windowing.x.c / filters.shape().c, parts = windowing.x.n * groups,
                channels = windowing.y.c / groups,
                size = ElementCount(windowing.To(direction).axes());
  const Values squared_filters = Squared(filters.values());
  Patches patches(windowing, filters.shape().c);
  ImageTerms terms{Values(size), Values(size)};
  for (int64_t part = 0; part < parts; ++part) {
    const std::span<const double> image = Part(source.values(), part, parts);
    const MatrixView weights = AsMatrix(Part(filters.values(), part % groups, groups), channels),
                     squares = AsMatrix(Part(squared_filters, part % groups, groups), channels);
    if (direction == Direction::kForward) {
      patches.Unfold(image.data());
      Multiply(weights, patches.matrix(), Part(terms.sums, part, parts).data());
      patches.Square();
      Multiply(squares, patches.matrix(), Part(terms.squares, part, parts).data());
    } else {
      MultiplyLeftTransposed(weights, AsMatrix(image, channels), patches.data());
      patches.FoldInto(Part(terms.sums, part, parts).data());
      MultiplyLeftTransposed(squares, AsMatrix(Squared(image), channels), patches.data());
      patches.FoldInto(Part(terms.squares, part, parts).data());
    }
  }
  return terms;
}

std::vector<FilterTerms> CorrelateInFull(const Recorded& x, const Recorded& dy, const Nchw& filters,
                                         const Windowing& windowing) {
  const int64_t groups = windowing.x.c / filters.c, parts = windowing.x.n * groups,
                channels = windowing.y.c / groups;
  Patches patches(windowing, filters.c);
  std::vector<FilterTerms> terms(ElementCount(filters.axes()));
  Values sums(terms.size() / groups);
  for (int64_t part = 0; part < parts; ++part) {
    const std::span<const double> gradient = Part(dy.values(), part, parts);
    const std::span<FilterTerms> of_group = Part(terms, part % groups, groups);
    patches.Unfold(Part(x.values(), part, parts).data());
    MultiplyRightTransposed(AsMatrix(gradient, channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) {
      of_group[i].sum += sums[i];
      of_group[i].drift += std::abs(sums[i]);
    }
    patches.Square();
    MultiplyRightTransposed(AsMatrix(Squared(gradient), channels), patches.matrix(), sums.data());
    for (size_t i = 0; i < sums.size(); ++i) of_group[i].squares += sums[i];
  }
  return terms;
}

}  // namespace zooparity::audit
