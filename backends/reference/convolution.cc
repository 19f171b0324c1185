#include <array>
#include <utility>

#include "backends/reference/families.h"

// A dense layer is the 1x1 convolution of one-pixel images, so these serve it too.

namespace zooparity::reference {
namespace {

// The range of windows whose tap `tap` is not on the padding.
std::pair<int64_t, int64_t> OutputsInside(const Slide& slide, int64_t tap, int64_t inputs,
                                          int64_t outputs) {
  int64_t first = 0, end = outputs;
  while (first < end && slide.InputAt(first, tap) < 0) ++first;
  while (first < end && slide.InputAt(end - 1, tap) >= inputs) --end;
  return {first, end};
}

// A convolution is a set of products x * weight, each of which goes into one y. This calls
// visit(x index, weight index, y index) for those that join two channels of one sample.
template <typename Visit>
void ForEachProduct(const Slides& window, const Nchw& x, const Nchw& weight, const Nchw& y,
                    int64_t n, int64_t out, int64_t in, const Visit& visit) {
  const auto [rows, columns, depth] = window;
  const std::array<int64_t, 3> from = x.volume(), to = y.volume();
  for (int64_t tap = 0; tap < window.taps(); ++tap) {
    const int64_t t = tap / columns.size / rows.size, r = tap / columns.size % rows.size,
                  s = tap % columns.size, factor = weight.Index(out, in % weight.c) + tap;
    const auto [first_layer, end_layer] = OutputsInside(depth, t, from[0], to[0]);
    const auto [first_row, end_row] = OutputsInside(rows, r, from[1], to[1]);
    const auto [first_column, end_column] = OutputsInside(columns, s, from[2], to[2]);
    for (int64_t d = first_layer; d < end_layer; ++d) {
      for (int64_t h = first_row; h < end_row; ++h) {
        const int64_t source = x.Index(n, in) +
                               (depth.InputAt(d, t) * from[1] + rows.InputAt(h, r)) * from[2],
                      target = y.Index(n, out) + (d * to[1] + h) * to[2];
        for (int64_t w = first_column; w < end_column; ++w)
          visit(source + columns.InputAt(w, s), factor, target + w);
      }
    }
  }
}

// Each channel meets only those of its own group on the other side, where there are `others`.
std::pair<int64_t, int64_t> Partners(const Call& call, int64_t channel, int64_t channels,
                                     int64_t others) {
  const int64_t groups = GroupsOf(call.operation), group = channel / (channels / groups);
  return {group * others / groups, (group + 1) * others / groups};
}

void Forward(const Call& call) {
  const Input &x = call.inputs[0], &weight = call.inputs[1];
  const Output& y = call.outputs[0];
  const Slides window = Slides::Of(call.operation);
#pragma omp parallel for
  for (int64_t out = 0; out < y.shape.c; ++out) {
    for (int64_t n = 0; n < y.shape.n; ++n) {
      for (auto [in, end] = Partners(call, out, y.shape.c, x.shape.c); in < end; ++in) {
        ForEachProduct(window, x.shape, weight.shape, y.shape, n, out, in,
                       [&](int64_t i, int64_t j, int64_t k) { y[k] += x[i] * weight[j]; });
      }
      if (call.inputs.size() < 3) continue;
      for (int64_t p = 0; p < y.shape.pixels(); ++p) y(n, out, 0, p) += call.inputs[2][out];
    }
  }
}

void BackwardData(const Call& call) {
  const Input &dy = call.inputs[0], &weight = call.inputs[1];
  const Output& dx = call.outputs[0];
  const Slides window = Slides::Of(call.operation);
#pragma omp parallel for
  for (int64_t in = 0; in < dx.shape.c; ++in) {
    for (int64_t n = 0; n < dx.shape.n; ++n) {
      for (auto [out, end] = Partners(call, in, dx.shape.c, dy.shape.c); out < end; ++out) {
        ForEachProduct(window, dx.shape, weight.shape, dy.shape, n, out, in,
                       [&](int64_t i, int64_t j, int64_t k) { dx[i] += weight[j] * dy[k]; });
      }
    }
  }
}

void Transposed(const Call& call) {
  BackwardData(call);
  const Output& y = call.outputs[0];
  for (int64_t c = 0; call.inputs.size() > 2 && c < y.shape.c; ++c)
    y.shape.ForEachInChannel(c, [&](int64_t i) { y[i] += call.inputs[2][c]; });
}

void BackwardWeights(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[1];
  const Output& dweight = call.outputs[0];
  const Slides window = Slides::Of(call.operation);
#pragma omp parallel for
  for (int64_t out = 0; out < dy.shape.c; ++out) {
    for (int64_t n = 0; n < dy.shape.n; ++n) {
      for (auto [in, end] = Partners(call, out, dy.shape.c, x.shape.c); in < end; ++in) {
        ForEachProduct(window, x.shape, dweight.shape, dy.shape, n, out, in,
                       [&](int64_t i, int64_t j, int64_t k) { dweight[j] += x[i] * dy[k]; });
      }
      if (call.outputs.size() < 2) continue;
      for (int64_t p = 0; p < dy.shape.pixels(); ++p) call.outputs[1][out] += dy(n, out, 0, p);
    }
  }
}

}  // namespace

void AddConvolutions(Table& table) {
  table.Add(CONVOLUTION, Forward);
  table.Add(CONVOLUTION_BACKWARD_DATA, BackwardData);
  table.Add(CONVOLUTION_BACKWARD_WEIGHTS, BackwardWeights);
  table.Add(TRANSPOSED_CONVOLUTION, Transposed);
  table.Add(DENSE, Forward);
  table.Add(DENSE_BACKWARD_DATA, BackwardData);
  table.Add(DENSE_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::reference
