#include <algorithm>
#include <array>
#include <vector>

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

// The indices in x of one window's elements, without its padding.
using Taps = std::vector<int64_t>;

// The positions along one axis that are under a window, and no padding.
Indices Under(const Slide& slide, int64_t output, int64_t length) {
  Indices inputs;
  for (int64_t tap = 0; tap < slide.size; ++tap) {
    const int64_t input = slide.InputAt(output, tap);
    if (input >= 0 && input < length) inputs.push_back(input);
  }
  return inputs;
}

// Calls visit(index in y, taps) for each window.
template <typename Visit>
void ForEachWindow(const Call& call, const Nchw& x, const Nchw& y, const Visit& visit) {
  const Slides window = Slides::Of(call.operation);
  const std::array<int64_t, 3> from = x.volume(), to = y.volume();
  for (int64_t pixel = 0; pixel < y.pixels(); ++pixel) {
    Taps taps;
    for (const int64_t d : Under(window.depth, pixel / to[2] / to[1], from[0])) {
      for (const int64_t h : Under(window.rows, pixel / to[2] % to[1], from[1])) {
        for (const int64_t w : Under(window.columns, pixel % to[2], from[2]))
          taps.push_back((d * from[1] + h) * from[2] + w);
      }
    }
    for (int64_t plane = 0; plane < y.n * y.c; ++plane) {
      visit(plane * y.pixels() + pixel, taps);
      for (int64_t& tap : taps) tap += x.pixels();
    }
  }
}

int64_t FirstMaximum(const Input& x, const Taps& taps) {
  return *std::ranges::max_element(taps, {}, [&](int64_t i) { return x[i]; });
}

void Max(const Call& call) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];
  ForEachWindow(call, x.shape, y.shape,
                [&](int64_t k, const Taps& taps) { y[k] = x[FirstMaximum(x, taps)]; });
}

void MaxBackward(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[2];
  const Output& dx = call.outputs[0];
  ForEachWindow(call, x.shape, dy.shape,
                [&](int64_t k, const Taps& taps) { dx[FirstMaximum(x, taps)] += dy[k]; });
}

double Divisor(const Call& call, const Taps& taps) {
  const bool exclude_padding = call.operation.attributes().exclude_padding();
  return static_cast<double>(exclude_padding ? std::ssize(taps)
                                             : Slides::Of(call.operation).taps());
}

void Average(const Call& call) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];

  ForEachWindow(call, x.shape, y.shape, [&](int64_t k, const Taps& taps) {
    for (const int64_t i : taps) y[k] += x[i];
    y[k] /= Divisor(call, taps);
  });
}

void AverageBackward(const Call& call) {
  const Input& dy = call.inputs[2];
  const Output& dx = call.outputs[0];

  ForEachWindow(call, dx.shape, dy.shape, [&](int64_t k, const Taps& taps) {
    const double share = dy[k] / Divisor(call, taps);
    for (const int64_t i : taps) dx[i] += share;
  });
}

}  // namespace

void AddPooling(Table& table) {
  table.Add(MAX_POOL, Max);
  table.Add(MAX_POOL_BACKWARD, MaxBackward);
  table.Add(AVERAGE_POOL, Average);
  table.Add(AVERAGE_POOL_BACKWARD, AverageBackward);
}

}  // namespace zooparity::reference
