#include "judge/rules/transforms.h"

#include <algorithm>

namespace zooparity::audit {
namespace {

// One number for each plane of a tensor.
struct PerPlane {
  double At(int64_t n, int64_t c) const { return values[n * shape.c + c]; }

  Nchw shape;
  Values values;
};

template <typename Combine>
PerPlane CombineSquares(const Recorded& tensor, const Combine& combine) {
  const Nchw& shape = tensor.shape();
  PerPlane planes{shape, Values(shape.n * shape.c)};
  Tile tile;
  tensor.ForEachPlace([&](const Place& place) {
    tensor.Load(place, tile);
    Vectorized([&] {
      Position at = PositionOf(place.row, shape);
      for (int row = 0; row < place.rows; ++row, at.Advance(shape.pixels())) {
        double* const plane = &planes.values[at.sample * shape.c + place.channel];
        for (int lane = 0; lane < place.lanes; ++lane)
          plane[lane] = combine(plane[lane], tile[row][lane] * tile[row][lane]);
      }
    });
  });
  return planes;
}

PerPlane Peaks(const Recorded& tensor) {
  return CombineSquares(tensor, [](double a, double b) { return Larger(a, b); });
}

PerPlane Energies(const Recorded& tensor) { return CombineSquares(tensor, std::plus<>()); }

// The energy of the output's plane (n, c) is the sum of term(n, c, i) for i below `count`.
template <typename Term>
Values BoundsOf(const Evidence& evidence, int64_t count, double depth, const Term& term) {
  const Nchw& shape = evidence.outputs[0].shape();
  Values bounds;
  for (int64_t n = 0; n < shape.n; ++n) {
    for (int64_t c = 0; c < shape.c; ++c) {
      double energy = 0;
      for (int64_t i = 0; i < count; ++i) energy += term(n, c, i);
      bounds.push_back(TransformBound(energy, depth, evidence.rounding));
    }
  }
  return bounds;
}

}  // namespace

Values ForwardTransformBounds(const Evidence& evidence) {
  if (evidence.rounding.transform_growth == 0) return {};
  const PerPlane x = Peaks(evidence.inputs[0]), weight = Energies(evidence.inputs[1]);
  const int64_t in = weight.shape.c, out = weight.shape.n / GroupsOf(evidence.operation);
  return BoundsOf(evidence, in, static_cast<double>(in), [&](int64_t n, int64_t k, int64_t c) {
    return x.At(n, k / out * in + c) * weight.At(k, c);
  });
}

Values BackwardDataTransformBounds(const Evidence& evidence) {
  if (evidence.rounding.transform_growth == 0) return {};
  const PerPlane dy = Peaks(evidence.inputs[0]), weight = Energies(evidence.inputs[1]);
  const int64_t in = weight.shape.c, out = weight.shape.n / GroupsOf(evidence.operation);
  return BoundsOf(evidence, out, static_cast<double>(out), [&](int64_t n, int64_t c, int64_t k) {
    return dy.At(n, c / in * out + k) * weight.At(c / in * out + k, c % in);
  });
}

Values BackwardWeightsTransformBounds(const Evidence& evidence) {
  if (evidence.rounding.transform_growth == 0) return {};
  const PerPlane x = Peaks(evidence.inputs[0]), dy = Energies(evidence.inputs[1]);
  const int64_t groups = GroupsOf(evidence.operation), in = x.shape.c / groups,
                out = dy.shape.c / groups;
  const double tiles = static_cast<double>(dy.shape.n * dy.shape.pixels()) / kPixelsPerTile;
  return BoundsOf(evidence, x.shape.n, tiles, [&](int64_t k, int64_t c, int64_t n) {
    return dy.At(n, k) * x.At(n, k / out * in + c);
  });
}

}  // namespace zooparity::audit
