#include "backends/audit/transforms.h"

#include <algorithm>

namespace zooparity::audit {
namespace {

// The output pixels of Winograd's largest tile; an FFT's tiles are larger, and so fewer.
constexpr double kPixelsPerTile = 16;

// One number for each plane of a tensor.
struct PerPlane {
  double At(int64_t n, int64_t c) const { return values[n * shape.c + c]; }

  Nchw shape;
  Values values;
};

template <typename Combine>
PerPlane CombineSquares(const Recorded& tensor, const Combine& combine) {
  PerPlane planes{tensor.shape, Values(tensor.shape.n * tensor.shape.c)};
  auto element = tensor.values.begin();
  for (double& plane : planes.values) {
    for (int64_t p = 0; p < tensor.shape.pixels(); ++p, ++element)
      plane = combine(plane, *element * *element);
  }
  return planes;
}

PerPlane Peaks(const Recorded& tensor) {
  return CombineSquares(tensor, [](double a, double b) { return std::max(a, b); });
}

PerPlane Energies(const Recorded& tensor) { return CombineSquares(tensor, std::plus<>()); }

// The energy of the output's plane (n, c) is the sum of term(n, c, i) for i below `count`.
template <typename Term>
void Allow(const Evidence& evidence, int64_t count, double depth, Expectation& expected,
           const Term& term) {
  const Nchw& shape = evidence.outputs[0].shape;
  auto bound = expected.bound.begin();
  for (int64_t n = 0; n < shape.n; ++n) {
    for (int64_t c = 0; c < shape.c; ++c) {
      double energy = 0;
      for (int64_t i = 0; i < count; ++i) energy += term(n, c, i);
      const double extra = TransformBound(energy, depth, evidence.rounding);
      for (int64_t p = 0; p < shape.pixels(); ++p) *bound++ += extra;
    }
  }
}

}  // namespace

void AllowForwardTransform(const Evidence& evidence, Expectation& y) {
  if (evidence.rounding.transform_growth == 0) return;
  const PerPlane x = Peaks(evidence.inputs[0]), weight = Energies(evidence.inputs[1]);
  const int64_t in = weight.shape.c, out = weight.shape.n / GroupsOf(evidence.operation);
  Allow(evidence, in, static_cast<double>(in), y, [&](int64_t n, int64_t k, int64_t c) {
    return x.At(n, k / out * in + c) * weight.At(k, c);
  });
}

void AllowBackwardDataTransform(const Evidence& evidence, Expectation& dx) {
  if (evidence.rounding.transform_growth == 0) return;
  const PerPlane dy = Peaks(evidence.inputs[0]), weight = Energies(evidence.inputs[1]);
  const int64_t in = weight.shape.c, out = weight.shape.n / GroupsOf(evidence.operation);
  Allow(evidence, out, static_cast<double>(out), dx, [&](int64_t n, int64_t c, int64_t k) {
    return dy.At(n, c / in * out + k) * weight.At(c / in * out + k, c % in);
  });
}

void AllowBackwardWeightsTransform(const Evidence& evidence, Expectation& dweight) {
  if (evidence.rounding.transform_growth == 0) return;
  const PerPlane x = Peaks(evidence.inputs[0]), dy = Energies(evidence.inputs[1]);
  const int64_t groups = GroupsOf(evidence.operation), in = x.shape.c / groups,
                out = dy.shape.c / groups;
  const double tiles = static_cast<double>(dy.shape.n * dy.shape.pixels()) / kPixelsPerTile;
  Allow(evidence, x.shape.n, tiles, dweight,
        [&](int64_t k, int64_t c, int64_t n) { return dy.At(n, k) * x.At(n, k / out * in + c); });
}

}  // namespace zooparity::audit
