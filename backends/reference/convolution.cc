#include "backends/reference/families.h"

// A dense layer is the 1x1 convolution of one-pixel images, so these serve it too.

namespace zooparity::reference {
namespace {

// A convolution is a set of products x * weight, each of which goes into one y. This calls
// visit(x index, weight index, y index) for those that join two channels of one sample.
template <typename Visit>
void ForEachProduct(const Slides& window, const Nchw& x, const Nchw& weight, const Nchw& y,
                    int64_t n, int64_t out, int64_t in, const Visit& visit) {
  for (int64_t h = 0; h < y.h; ++h) {
    for (int64_t w = 0; w < y.w; ++w) {
      ForEachTap(window, x, h, w,
                 [&](int64_t row, int64_t column, int64_t tap_row, int64_t tap_column) {
                   visit(x.Index(n, in, row, column), weight.Index(out, in, tap_row, tap_column),
                         y.Index(n, out, h, w));
                 });
    }
  }
}

void Forward(const Call& call) {
  const Input &x = call.inputs[0], &weight = call.inputs[1];
  const Output& y = call.outputs[0];
  const Slides window = Slides::Of(call.operation);
#pragma omp parallel for
  for (int64_t out = 0; out < y.shape.c; ++out) {
    for (int64_t n = 0; n < y.shape.n; ++n) {
      for (int64_t in = 0; in < x.shape.c; ++in) {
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
      for (int64_t out = 0; out < dy.shape.c; ++out) {
        ForEachProduct(window, dx.shape, weight.shape, dy.shape, n, out, in,
                       [&](int64_t i, int64_t j, int64_t k) { dx[i] += weight[j] * dy[k]; });
      }
    }
  }
}

void BackwardWeights(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[1];
  const Output& dweight = call.outputs[0];
  const Slides window = Slides::Of(call.operation);
#pragma omp parallel for
  for (int64_t out = 0; out < dy.shape.c; ++out) {
    for (int64_t n = 0; n < dy.shape.n; ++n) {
      for (int64_t in = 0; in < x.shape.c; ++in) {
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
  table.Add(DENSE, Forward);
  table.Add(DENSE_BACKWARD_DATA, BackwardData);
  table.Add(DENSE_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::reference
