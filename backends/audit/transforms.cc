#include "backends/audit/transforms.h"

#include <algorithm>

#include "backends/audit/matrix_product.h"

namespace zooparity::audit {
namespace {

// The output pixels of Winograd's largest tile; an FFT's tiles are larger, and so fewer.
constexpr double kPixelsPerTile = 16;

// One number for each plane of a tensor: a matrix over its first two axes.
struct PerPlane {
  MatrixView matrix() const { return {values.data(), shape.n, shape.c}; }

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

// `multiply` gives the energy of each plane of the output from `left` and `right`.
void Allow(const Evidence& evidence, decltype(Multiply)* multiply, const PerPlane& left,
           const PerPlane& right, double depth, Expectation& expected) {
  const Nchw& shape = evidence.outputs[0].shape;
  Values energies(shape.n * shape.c);
  multiply(left.matrix(), right.matrix(), energies.data());
  auto bound = expected.bound.begin();
  for (const double energy : energies) {
    const double extra = TransformBound(energy, depth, evidence.rounding);
    for (int64_t p = 0; p < shape.pixels(); ++p) *bound++ += extra;
  }
}

}  // namespace

void AllowForwardTransform(const Evidence& evidence, Expectation& y) {
  if (evidence.rounding.transform_growth == 0) return;
  const Recorded &x = evidence.inputs[0], &weight = evidence.inputs[1];
  Allow(evidence, MultiplyRightTransposed, Peaks(x), Energies(weight),
        static_cast<double>(x.shape.c), y);
}

void AllowBackwardDataTransform(const Evidence& evidence, Expectation& dx) {
  if (evidence.rounding.transform_growth == 0) return;
  const Recorded &dy = evidence.inputs[0], &weight = evidence.inputs[1];
  Allow(evidence, Multiply, Peaks(dy), Energies(weight), static_cast<double>(dy.shape.c), dx);
}

void AllowBackwardWeightsTransform(const Evidence& evidence, Expectation& dweight) {
  if (evidence.rounding.transform_growth == 0) return;
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[1];
  const double tiles = static_cast<double>(dy.shape.n * dy.shape.pixels()) / kPixelsPerTile;
  Allow(evidence, MultiplyLeftTransposed, Energies(dy), Peaks(x), tiles, dweight);
}

}  // namespace zooparity::audit
