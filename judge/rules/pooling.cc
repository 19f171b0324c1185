#include "judge/rules/pooling.h"

#include <algorithm>

#include "judge/bounds/expectation.h"
#include "judge/bounds/room.h"

namespace zooparity::audit::pooling {
namespace {

double Largest(const double* plane, const std::vector<int64_t>& pixels) {
  double largest = plane[pixels[0]];
  for (const int64_t pixel : pixels) largest = std::max(largest, plane[pixel]);
  return largest;
}

// One plane of max pooling's gradient. A window with tied maxima may give its gradient to any one
// of them, so there is no single right answer. Two things hold for every choice: a pixel gets no
// more and no less than its windows could give it, and pixels that are linked by ties get, between
// them, exactly what their windows gave.
class TiedGradients {
 public:
  TiedGradients(int64_t pixels, double sum_unit) : pixels_(pixels), sum_unit_(sum_unit) {
    for (int64_t i = 0; i < pixels; ++i) pixels_[i].group = i;
  }

  void Give(double gradient, double bound, const std::vector<int64_t>& maxima) {
    pixels_[maxima[0]].given += gradient;
    for (const int64_t i : maxima) {
      Pixel& pixel = pixels_[i];
      pixel.least += maxima.size() == 1 ? gradient : std::min(gradient, 0.0);
      pixel.most += maxima.size() == 1 ? gradient : std::max(gradient, 0.0);
      pixel.bound += bound;
      pixel.terms += gradient != 0;
      pixel.magnitude += std::abs(gradient);
      pixels_[GroupOf(i)].group = GroupOf(maxima[0]);
    }
  }

  // Writes the permitted values that are nearest to the recorded ones. What a group lacks, or has
  // too much of, is charged to one of its pixels.
  void Settle(const Room& storage, const double* recorded, double* exact, double* bound) {
    std::vector<BoundedValue> missing(pixels_.size());
    for (int64_t i = 0; i < std::ssize(pixels_); ++i) {
      const Pixel& pixel = pixels_[i];
      const double value = std::isfinite(recorded[i]) ? recorded[i] : pixel.given;
      exact[i] = std::clamp(value, pixel.least, pixel.most);
      // The first term is added to zero, and the last sum is the one that is stored.
      bound[i] = pixel.bound + std::max(pixel.terms - 2, 0) * sum_unit_ * pixel.magnitude;
      missing[GroupOf(i)].exact += pixel.given - value;
      const double room = pixel.least < pixel.most ? storage.At(value, 2 * value) : 0;
      missing[GroupOf(i)].bound += bound[i] + room / kWorstCase.element;
    }
    for (size_t i = 0; i < pixels_.size(); ++i) {
      if (std::isfinite(recorded[i]) &&
          std::abs(missing[i].exact) > kWorstCase.element * missing[i].bound) {
        exact[i] = recorded[i] + missing[i].exact;
      }
    }
  }

 private:
  struct Pixel {
    double least = 0, most = 0;
    // What it gets if each window chooses its first maximum.
    double given = 0;
    double bound = 0;
    // Of the gradients that it may get, zeros left out.
    int terms = 0;
    double magnitude = 0;
    // Its parent in a union-find forest.
    int64_t group = 0;
  };

  int64_t GroupOf(int64_t i) {
    while (pixels_[i].group != i) i = pixels_[i].group = pixels_[pixels_[i].group].group;
    return i;
  }

  std::vector<Pixel> pixels_;
  double sum_unit_;
};

}  // namespace

double Overlap(const Operation& operation) {
  int64_t windows = 1;
  for (const Slide& slide : Slides::Of(operation).all())
    windows *= std::min(slide.size, (slide.span() + slide.stride - 1) / slide.stride);
  return static_cast<double>(windows);
}

Values DivisorsOf(const Operation& operation, const Windowing& windowing) {
  const int64_t whole = operation.attributes().exclude_padding() ? 0 : windowing.slides.taps();
  Values divisors;
  for (const std::vector<int64_t>& pixels : LinksOf(windowing, Direction::kForward))
    divisors.push_back(static_cast<double>(std::max(whole, std::ssize(pixels))));
  return divisors;
}

Expectation MaxGradient(const Evidence& evidence, double sum_unit) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[2];
  const Rounding& rounding = evidence.rounding;
  const Links windows = LinksOf(WindowingOf(evidence.operation, x, dy), Direction::kForward);
  const Room storage(evidence.outputs[0].type());
  const double overlap = Overlap(evidence.operation);
  Expectation dx(evidence, 0, kWorstCase);
  std::vector<int64_t> maxima;
  for (int64_t plane = 0; plane < x.shape().n * x.shape().c; ++plane) {
    const int64_t first = plane * x.shape().pixels();
    TiedGradients gradients(x.shape().pixels(), sum_unit);
    for (int64_t k = 0; k < std::ssize(windows); ++k) {
      const double largest = Largest(&x.values()[first], windows[k]);
      maxima.clear();
      for (const int64_t pixel : windows[k]) {
        if (largest - x[first + pixel] < rounding.tiny) maxima.push_back(pixel);
      }
      const double gradient = dy[plane * dy.shape().pixels() + k];
      gradients.Give(gradient, WithShare({}, gradient, overlap, rounding).second, maxima);
    }
    gradients.Settle(storage, &evidence.outputs[0].values()[first], &dx.exact[first],
                     &dx.bound[first]);
  }
  return dx;
}

Expectations MaxBackward(const Evidence& evidence) { return Only(MaxGradient(evidence, 0)); }

}  // namespace zooparity::audit::pooling
