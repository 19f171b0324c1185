#include "judge/rules/product_terms.h"

#include <array>
#include <vector>

#include "judge/bounds/recorded.h"
#include "judge/rules/kernel.h"

namespace zooparity::audit {
namespace {

Coordinates CoordinatesIn(const Recorded& tensor, int64_t index) {
  const Nchw& shape = tensor.shape();
  return {index, index / shape.pixels() / shape.c, index / shape.pixels() % shape.c,
          index % shape.pixels()};
}

// The addend and the bias of a pass whose result is an image, if it has them.
Values AddedTo(const Evidence& evidence, const Coordinates& at) {
  Values terms;
  const bool has_addend = evidence.attributes().has_addend();
  if (has_addend) terms.push_back(evidence.inputs[2][at.index]);
  if (evidence.inputs.size() > (has_addend ? 3 : 2))
    terms.push_back(evidence.inputs.back()[at.channel]);
  return terms;
}

// A pixel that a pass reads, and the tap of the filter that it meets.
struct Tapped {
  int64_t pixel, tap;
};

// The pixels of y whose windows cover one pixel of x.
std::vector<Tapped> WindowsOver(int64_t pixel, const Slides& slides, const Nchw& x, const Nchw& y) {
  const std::array<int64_t, 3> inputs = x.volume(), outputs = y.volume();
  const std::array<int64_t, 3> place = {pixel / inputs[2] / inputs[1],
                                        pixel / inputs[2] % inputs[1], pixel % inputs[2]};
  std::vector<Tapped> windows = {{0, 0}};
  for (int axis = 0; axis < 3; ++axis) {
    const Slide slide = slides.all()[axis];
    std::vector<Tapped> inner;
    for (const Tapped& outer : windows) {
      for (int64_t tap = 0; tap < slide.size; ++tap) {
        const int64_t distance = place[axis] - slide.InputAt(0, tap),
                      output = distance / slide.stride;
        if (distance >= 0 && distance % slide.stride == 0 && output < outputs[axis])
          inner.push_back({outer.pixel * outputs[axis] + output, outer.tap * slide.size + tap});
      }
    }
    windows = std::move(inner);
  }
  return windows;
}

}  // namespace

std::vector<double> TermsOfForwardPass(const Evidence& evidence, int64_t index) {
  const Recorded &x = evidence.inputs[0], &filters = evidence.inputs[1], &y = evidence.outputs[0];
  const Coordinates at = CoordinatesIn(y, index);
  const int64_t in = filters.shape().c, out = filters.shape().n / GroupsOf(evidence.operation);
  Values terms = AddedTo(evidence, at);
  Slides::Of(evidence.operation)
      .ForEachUnder(at.pixel, x.shape(), y.shape(), [&](int64_t pixel, int64_t tap) {
        for (int64_t c = 0; c < in; ++c) {
          terms.push_back(x.At(at.sample, at.channel / out * in + c, pixel) *
                          filters.At(at.channel, c, tap));
        }
      });
  return terms;
}

std::vector<double> TermsOfBackwardPass(const Evidence& evidence, int64_t index) {
  const Recorded &dy = evidence.inputs[0], &filters = evidence.inputs[1], &dx = evidence.outputs[0];
  const Coordinates at = CoordinatesIn(dx, index);
  const int64_t in = filters.shape().c, out = filters.shape().n / GroupsOf(evidence.operation),
                first = at.channel / in * out;
  Values terms = AddedTo(evidence, at);
  for (const auto [pixel, tap] :
       WindowsOver(at.pixel, Slides::Of(evidence.operation), dx.shape(), dy.shape())) {
    for (int64_t k = first; k < first + out; ++k)
      terms.push_back(dy.At(at.sample, k, pixel) * filters.At(k, at.channel % in, tap));
  }
  return terms;
}

std::vector<double> TermsOfWeightGradient(const Evidence& evidence, int64_t index) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1], &filters = evidence.outputs[0];
  const Coordinates at = CoordinatesIn(filters, index);
  const int64_t filter = at.sample, out = filters.shape().n / GroupsOf(evidence.operation),
                channel = filter / out * filters.shape().c + at.channel;
  const Slides slides = Slides::Of(evidence.operation);
  // A pixel of x, and the pixel of dy that it meets under this tap.
  std::vector<Link> links;
  for (int64_t window = 0; window < dy.shape().pixels(); ++window) {
    slides.ForEachUnder(window, x.shape(), dy.shape(), [&](int64_t pixel, int64_t tap) {
      if (tap == at.pixel) links.push_back({static_cast<int>(pixel), static_cast<int>(window)});
    });
  }
  Values terms;
  terms.reserve(x.shape().n * links.size());
  for (int64_t sample = 0; sample < x.shape().n; ++sample) {
    for (const Link link : links)
      terms.push_back(x.At(sample, channel, link.own) * dy.At(sample, filter, link.other));
  }
  return terms;
}

std::vector<double> TermsOfMatrixProduct(const Evidence& evidence, int64_t index) {
  const Recorded &a = evidence.inputs[0], &b = evidence.inputs[1];
  const Attributes& attributes = evidence.attributes();
  const auto [unused, matrix, row, column] = CoordinatesIn(evidence.outputs[0], index);
  const bool has_addend = evidence.inputs.size() > 2, turns_a = attributes.transpose_a(),
             turns_b = attributes.transpose_b();
  const double alpha = has_addend ? attributes.coefficients(0) : 1;
  Values terms;
  if (has_addend)
    terms.push_back(attributes.coefficients(1) * evidence.inputs[2].At(matrix, row, column));
  for (int64_t k = 0; k < (turns_a ? a.shape().c : a.shape().h); ++k) {
    terms.push_back(alpha * (turns_a ? a.At(matrix, k, row) : a.At(matrix, row, k)) *
                    (turns_b ? b.At(matrix, column, k) : b.At(matrix, k, column)));
  }
  return terms;
}

}  // namespace zooparity::audit
