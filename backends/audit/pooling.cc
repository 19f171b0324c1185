#include <algorithm>

#include "backends/audit/rules.h"

namespace zooparity::audit {
namespace {

// The pixels under each window of one plane, without the padding.
using Windows = std::vector<std::vector<int64_t>>;

Windows WindowsOf(const Operation& operation, const Nchw& x, const Nchw& y) {
  const auto [rows, columns] = Slides::Of(operation);
  Windows windows(y.pixels());
  for (int64_t k = 0; k < y.pixels(); ++k) {
    const auto [top, bottom] = rows.InputsUnder(k / y.w, x.h);
    const auto [left, right] = columns.InputsUnder(k % y.w, x.w);
    for (int64_t h = top; h < bottom; h += rows.dilation) {
      for (int64_t w = left; w < right; w += columns.dilation) {
        windows[k].push_back(h * x.w + w);
      }
    }
  }
  return windows;
}

// Calls visit(index in y, index in x of the plane's first pixel, the window's pixels).
template <typename Visit>
void ForEachWindow(const Operation& operation, const Nchw& x, const Nchw& y, const Visit& visit) {
  const Windows windows = WindowsOf(operation, x, y);
  for (int64_t plane = 0; plane < y.n * y.c; ++plane) {
    for (int64_t k = 0; k < y.pixels(); ++k)
      visit(plane * y.pixels() + k, plane * x.pixels(), windows[k]);
  }
}

// The most windows that share one pixel.
double Overlap(const Operation& operation) {
  const auto [rows, columns] = Slides::Of(operation);
  const int64_t down = std::min(rows.size, (rows.span() + rows.stride - 1) / rows.stride);
  const int64_t across =
      std::min(columns.size, (columns.span() + columns.stride - 1) / columns.stride);
  return static_cast<double>(down * across);
}

double Largest(const double* plane, const std::vector<int64_t>& pixels) {
  double largest = plane[pixels[0]];
  for (const int64_t pixel : pixels) largest = std::max(largest, plane[pixel]);
  return largest;
}

Expectations Max(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  Expectation y(evidence, 0, kWorstCase);
  ForEachWindow(evidence.operation, x.shape, evidence.outputs[0].shape,
                [&](int64_t k, int64_t first, const std::vector<int64_t>& pixels) {
                  y.Set(k, {Largest(&x.values[first], pixels), evidence.rounding.tiny});
                });
  return Only(std::move(y));
}

// One plane of max pooling's gradient. A window with tied maxima may give its gradient to any one
// of them, so there is no single right answer. Two things hold for every choice: a pixel gets no
// more and no less than its windows could give it, and pixels that are linked by ties get, between
// them, exactly what their windows gave.
class TiedGradients {
 public:
  explicit TiedGradients(int64_t pixels) : pixels_(pixels) {
    for (int64_t i = 0; i < pixels; ++i) pixels_[i].group = i;
  }

  void Give(double gradient, double bound, const std::vector<int64_t>& maxima) {
    pixels_[maxima[0]].given += gradient;
    for (const int64_t i : maxima) {
      Pixel& pixel = pixels_[i];
      pixel.least += maxima.size() == 1 ? gradient : std::min(gradient, 0.0);
      pixel.most += maxima.size() == 1 ? gradient : std::max(gradient, 0.0);
      pixel.bound += bound;
      pixels_[GroupOf(i)].group = GroupOf(maxima[0]);
    }
  }

  // Writes the permitted values that are nearest to the recorded ones. What a group lacks, or has
  // too much of, is charged to one of its pixels.
  void Settle(const double* recorded, double* exact, double* bound) {
    std::vector<BoundedValue> missing(pixels_.size());
    for (int64_t i = 0; i < std::ssize(pixels_); ++i) {
      const Pixel& pixel = pixels_[i];
      const double value = std::isfinite(recorded[i]) ? recorded[i] : pixel.given;
      exact[i] = std::clamp(value, pixel.least, pixel.most);
      bound[i] = pixel.bound;
      missing[GroupOf(i)].exact += pixel.given - value;
      missing[GroupOf(i)].bound += pixel.bound;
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
    // Its parent in a union-find forest.
    int64_t group = 0;
  };

  int64_t GroupOf(int64_t i) {
    while (pixels_[i].group != i) i = pixels_[i].group = pixels_[pixels_[i].group].group;
    return i;
  }

  std::vector<Pixel> pixels_;
};

Expectations MaxBackward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[2];
  const Rounding& rounding = evidence.rounding;
  const Windows windows = WindowsOf(evidence.operation, x.shape, dy.shape);
  const double unit = Overlap(evidence.operation) * rounding.unit;
  Expectation dx(evidence, 0, kWorstCase);
  std::vector<int64_t> maxima;
  for (int64_t plane = 0; plane < x.shape.n * x.shape.c; ++plane) {
    const int64_t first = plane * x.shape.pixels();
    TiedGradients gradients(x.shape.pixels());
    for (int64_t k = 0; k < std::ssize(windows); ++k) {
      const double largest = Largest(&x.values[first], windows[k]);
      maxima.clear();
      for (const int64_t pixel : windows[k]) {
        if (largest - x[first + pixel] < rounding.tiny) maxima.push_back(pixel);
      }
      const double gradient = dy[plane * dy.shape.pixels() + k];
      gradients.Give(gradient, unit * std::abs(gradient) + rounding.tiny, maxima);
    }
    gradients.Settle(&evidence.outputs[0].values[first], &dx.exact[first], &dx.bound[first]);
  }
  return Only(std::move(dx));
}

struct Divisor {
  explicit Divisor(const Operation& operation)
      : whole(operation.attributes().exclude_padding() ? 0 : Slides::Of(operation).taps()) {}

  double Of(const std::vector<int64_t>& pixels) const {
    return static_cast<double>(std::max(whole, std::ssize(pixels)));
  }

  int64_t whole;
};

Expectations Average(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Divisor divisor(evidence.operation);
  const Rounding& rounding = evidence.rounding;
  Expectation y(evidence, 0, kWorstCase);
  ForEachWindow(
      evidence.operation, x.shape, evidence.outputs[0].shape,
      [&](int64_t k, int64_t first, const std::vector<int64_t>& pixels) {
        const double taps = divisor.Of(pixels);
        double sum = 0, magnitude = 0;
        for (const int64_t pixel : pixels) {
          sum += x[first + pixel];
          magnitude += std::abs(x[first + pixel]);
        }
        y.Set(k, {sum / taps, (taps + 1) * (rounding.unit * magnitude / taps + rounding.tiny)});
      });
  return Only(std::move(y));
}

Expectations AverageBackward(const Evidence& evidence) {
  const Recorded& dy = evidence.inputs[2];
  const Divisor divisor(evidence.operation);
  const double unit = (Overlap(evidence.operation) + 1) * evidence.rounding.unit;
  Expectation dx(evidence, 0, kWorstCase);
  ForEachWindow(evidence.operation, evidence.outputs[0].shape, dy.shape,
                [&](int64_t k, int64_t first, const std::vector<int64_t>& pixels) {
                  const double taps = divisor.Of(pixels);
                  for (const int64_t pixel : pixels) {
                    dx.exact[first + pixel] += dy[k] / taps;
                    dx.bound[first + pixel] +=
                        unit * std::abs(dy[k]) / taps + evidence.rounding.tiny;
                  }
                });
  return Only(std::move(dx));
}

}  // namespace

void AddPooling(Rules& rules) {
  rules[MAX_POOL] = Max;
  rules[MAX_POOL_BACKWARD] = MaxBackward;
  rules[AVERAGE_POOL] = Average;
  rules[AVERAGE_POOL_BACKWARD] = AverageBackward;
}

}  // namespace zooparity::audit
