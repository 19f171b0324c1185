#include "judge/rules/pooling.h"

#include <algorithm>

#include "core/recording/layout.h"
#include "judge/bounds/elements.h"
#include "judge/bounds/storage.h"
#include "judge/rules/rules.h"
#include "judge/rules/screens.h"
#include "judge/rules/windows.h"

namespace zooparity::audit {
namespace {

double Largest(const double* plane, const std::vector<int64_t>& pixels) {
  double largest = plane[pixels[0]];
  for (const int64_t pixel : pixels) largest = std::max(largest, plane[pixel]);
  return largest;
}

// The largest value under each window of a tile, and the first pixel that has it.
void FindMaxima(const Recorded& x, const Links& windows, const Nchw& y, const Place& place,
                Tile& largest, Tile& first) {
  ForEachElement(place, [&](int row, int lane) { largest[row][lane] = -INFINITY; });
  Tile tile;
  ForEachLayer(windows, place, y, [&](const Layer& layer) {
    x.Load(place, layer.to, tile);
    ForEachElement(place, [&](int row, int lane) {
      const double value = tile[row][lane], best = largest[row][lane],
                   pixel = static_cast<int>(layer.to[row].pixel), before = first[row][lane];
      const double offered = layer.present[row] > 0 ? value : best;
      first[row][lane] = offered > best ? pixel : before;
      largest[row][lane] = Larger(best, offered);
    });
  });
}

Expectations Max(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Nchw& shape = evidence.outputs[0].shape();
  const auto fill = [x, shape, windows = WindowsOf(evidence.operation, x.shape(), shape),
                     tiny = evidence.rounding.tiny](const Place& place, BoundedTile& y) {
    Clear(place, y);
    FindMaxima(x, windows, shape, place, y.exact, y.bound);
    ForEachElement(place, [&y, tiny](int row, int lane) { y.bound[row][lane] = tiny; });
  };
  return Only({0, kWorstCase, fill});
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
  void Settle(DataType type, const double* recorded, double* exact, double* bound) {
    std::vector<BoundedValue> missing(pixels_.size());
    for (int64_t i = 0; i < std::ssize(pixels_); ++i) {
      const Pixel& pixel = pixels_[i];
      const double value = std::isfinite(recorded[i]) ? recorded[i] : pixel.given;
      exact[i] = std::clamp(value, pixel.least, pixel.most);
      // The first term is added to zero, and the last sum is the one that is stored.
      bound[i] = pixel.bound + std::max(pixel.terms - 2, 0) * sum_unit_ * pixel.magnitude;
      missing[GroupOf(i)].exact += pixel.given - value;
      const double room = pixel.least < pixel.most ? RoundingRoom(type, value, 2 * value) : 0;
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

Expectations MaxBackward(const Evidence& evidence) { return Only(MaxPoolGradient(evidence, 0)); }

Expectations Average(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Nchw& shape = evidence.outputs[0].shape();
  const Links windows = WindowsOf(evidence.operation, x.shape(), shape);
  const auto fill = [x, shape, windows, divisors = DivisorsOf(evidence.operation, windows),
                     rounding = evidence.rounding](const Place& place, BoundedTile& y) {
    Clear(place, y);
    Tile tile;
    ForEachLayer(windows, place, shape, [&](const Layer& layer) {
      x.Load(place, layer.to, tile);
      ForEachElement(place, [&](int row, int lane) {
        y.exact[row][lane] += layer.present[row] * tile[row][lane];
        y.bound[row][lane] += layer.present[row] * std::abs(tile[row][lane]);
      });
    });
    ForEachElement(place, [&](int row, int lane) {
      const auto [sum, magnitudes] = y.At(row, lane);
      y.Set(row, lane,
            AverageValue(sum, magnitudes, divisors[(place.row + row) % shape.pixels()], rounding));
    });
  };
  return Only({0, kWorstCase, fill});
}

Expectations AverageBackward(const Evidence& evidence) {
  const Recorded& dy = evidence.inputs[2];
  const Nchw& shape = evidence.outputs[0].shape();
  const Links windows = WindowsOf(evidence.operation, shape, dy.shape());
  const auto fill = [dy, shape, over = Reversed(windows, shape.pixels()),
                     divisors = DivisorsOf(evidence.operation, windows),
                     roundings = Overlap(evidence.operation) + 1,
                     rounding = evidence.rounding](const Place& place, BoundedTile& dx) {
    Clear(place, dx);
    Tile tile;
    ForEachLayer(over, place, shape, [&](const Layer& layer) {
      dy.Load(place, layer.to, tile);
      ForEachElement(place, [&](int row, int lane) {
        const double share = tile[row][lane] / divisors[layer.to[row].pixel];
        dx.Add(row, lane, PooledGradient(share, roundings, rounding), layer.present[row]);
      });
    });
  };
  return Only({0, kWorstCase, fill});
}

// For each window, in channels-last order.
std::vector<int32_t> FirstMaxima(const Recorded& x, const Links& windows, const Recorded& y) {
  std::vector<int32_t> pixels(y.size());
  Tile largest, first{};
  y.ForEachPlace([&](const Place& place) {
    FindMaxima(x, windows, y.shape(), place, largest, first);
    for (int row = 0; row < place.rows; ++row)
      std::copy_n(first[row].begin(), place.lanes,
                  &pixels[(place.row + row) * y.shape().c + place.channel]);
  });
  return pixels;
}

}  // namespace

Expectation MaxPoolGradient(const Evidence& evidence, double sum_unit) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[2];
  const Rounding& rounding = evidence.rounding;
  const Links windows = WindowsOf(evidence.operation, x.shape(), dy.shape());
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
      gradients.Give(gradient, PooledGradient(gradient, overlap, rounding).bound, maxima);
    }
    gradients.Settle(evidence.outputs[0].type(), &evidence.outputs[0].values()[first],
                     &dx.exact[first], &dx.bound[first]);
  }
  return dx;
}

// Most kernels choose each window's first maximum. With that choice there is one right answer.
Screening ScreenMaxPoolBackward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[2];
  if (x.shape().pixels() > std::numeric_limits<int32_t>::max()) return std::nullopt;
  const Links windows = WindowsOf(evidence.operation, x.shape(), dy.shape()),
              over = Reversed(windows, x.shape().pixels());
  const std::vector<int32_t> pixels = FirstMaxima(x, windows, dy);
  const Shape axes = dy.shape().axes();
  const Recorded choices(DATA_TYPE_I32, axes, ChannelsLast(axes),
                         reinterpret_cast<const std::byte*>(pixels.data()));
  const double overlap = Overlap(evidence.operation);
  const auto fill = [&](const Place& place, BoundedTile& dx) {
    Clear(place, dx);
    Tile gradients, chosen;
    ForEachLayer(over, place, x.shape(), [&](const Layer& layer) {
      dy.Load(place, layer.to, gradients);
      choices.Load(place, layer.to, chosen);
      ForEachElement(place, [&, overlap, rounding = evidence.rounding](int row, int lane) {
        const double present = layer.present[row], gradient = gradients[row][lane];
        const double given =
            chosen[row][lane] == static_cast<int>(layer.from[row].pixel) ? present : 0;
        dx.Add(row, lane, PooledGradient(gradient, overlap, rounding), given);
      });
    });
  };
  const Assessment assessment =
      Assess(evidence.outputs[0], {0, kWorstCase, fill}, evidence.rounding);
  return assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND ? Screening({assessment})
                                                              : std::nullopt;
}

void AddPooling(Rules& rules) {
  rules[MAX_POOL] = Max;
  rules[MAX_POOL_BACKWARD] = MaxBackward;
  rules[AVERAGE_POOL] = Average;
  rules[AVERAGE_POOL_BACKWARD] = AverageBackward;
}

}  // namespace zooparity::audit
