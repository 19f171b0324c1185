#include "judge/executors/cpu/distance.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/program/formats.h"
#include "judge/bounds/elements.h"

namespace zooparity::audit {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

template <typename Visit>
void ForEachPairOfTiles(const Recorded& first, const Recorded& second, const Visit& visit) {
  Tile a, b;
  first.ForEachPlace([&](const Place& place) {
    first.Load(place, a);
    second.Load(place, b);
    visit(place, a, b);
  });
}

// The largest difference, or the first that is not finite; and the values that are not.
struct Extremes {
  void Inspect(const Place& place, const Nchw& shape, Tile& a, Tile& b) {
    for (int row = 0; row < place.rows; ++row) {
      for (int lane = 0; lane < place.lanes; ++lane) {
        double &x = a[row][lane], &y = b[row][lane];
        const double difference = std::isfinite(x - y) ? std::abs(x - y) : INFINITY;
        if (difference < largest) continue;
        if (const int64_t at = place.Index(shape, row, lane); difference > largest || at < index) {
          largest = difference;
          index = at;
          divergence.set_baseline_value(x);
          divergence.set_side_value(y);
        }
        if (std::isfinite(difference)) continue;
        divergence.set_baseline_non_finite(divergence.baseline_non_finite() + !std::isfinite(x));
        divergence.set_side_non_finite(divergence.side_non_finite() + !std::isfinite(y));
        // They have no distance in ULPs.
        x = y = 0;
      }
    }
  }

  v1::Divergence& divergence;
  double largest = -1;
  int64_t index = 0;
};

struct Products {
  void Add(const Tile& first, const Tile& second, int rows) {
    largest = {};
    for (int row = 0; row < rows; ++row) {
      ForEachLaneAndSlot([&](int lane, int slot) {
        const double a = first[row][lane], b = second[row][lane];
        aa[slot] += a * a;
        bb[slot] += b * b;
        ab[slot] += a * b;
        dd[slot] += (a - b) * (a - b);
        largest[slot] = Larger(largest[slot], std::abs(a - b));
      });
    }
  }

  Slots aa, bb, ab, dd;
  // The largest difference in the last tile.
  Slots largest;
};

template <typename Float, typename Bits>
uint64_t LargestUlpDistance(const Tile& a, const Tile& b, int rows) {
  std::array<Bits, kLanes> lanes{};
  Update(lanes, [&](std::array<Bits, kLanes>& largest) {
    for (int row = 0; row < rows; ++row) {
      ForEachLane([&](int lane) {
        const Bits distance = UlpDistance<Float, Bits>(a[row][lane], b[row][lane]);
        largest[lane] = distance > largest[lane] ? distance : largest[lane];
      });
    }
  });
  return std::ranges::max(lanes);
}

}  // namespace

v1::Divergence MeasureDistance(const Recorded& baseline, const Recorded& side, const Shape& shape,
                               DataType ulp_type) {
  const auto ulps = ulp_type == DATA_TYPE_F64 ? LargestUlpDistance<double, uint64_t>
                                              : LargestUlpDistance<float, uint32_t>;
  v1::Divergence divergence;
  Extremes extremes{divergence};
  Products products{};
  ForEachPairOfTiles(baseline, side, [&](const Place& place, Tile& a, Tile& b) {
    Update(products, [&](Products& own) { own.Add(a, b, place.rows); });
    const double largest = products.largest.Max();
    if (largest > extremes.largest || (largest == extremes.largest && largest > 0) ||
        !std::isfinite(products.dd.Sum()))
      extremes.Inspect(place, baseline.shape(), a, b);
    if (largest > 0) divergence.set_max_ulp(std::max(divergence.max_ulp(), ulps(a, b, place.rows)));
  });
  divergence.set_max_ulp(InUlpsOf(ulp_type, divergence.max_ulp()));
  SetFigures({products.aa.Sum(), products.bb.Sum(), products.ab.Sum(), products.dd.Sum(),
              extremes.largest, extremes.index},
             shape, divergence);
  return divergence;
}

uint64_t InUlpsOf(DataType type, uint64_t ulps) {
  constexpr int kMantissaBits = std::numeric_limits<float>::digits - 1;
  return IsNarrow(type) ? ulps >> (kMantissaBits - FormatOf(type).mantissa_bits) : ulps;
}

void SetFigures(const DistanceSums& sums, const Shape& shape, v1::Divergence& divergence) {
  const auto [aa, bb, ab, dd, largest, index] = sums;
  for (const int64_t coordinate : CoordinatesOf(index, shape))
    divergence.add_max_abs_at(coordinate);
  if (!std::isfinite(aa + bb)) {
    divergence.set_max_abs(kNan);
    divergence.set_relative_l2(kNan);
    divergence.set_cosine(kNan);
    return;
  }
  divergence.set_max_abs(largest);
  divergence.set_relative_l2(dd == 0 ? 0 : std::sqrt(dd / std::max(aa, bb)));
  if (aa > 0 && bb > 0) {
    divergence.set_cosine(std::clamp(ab / (std::sqrt(aa) * std::sqrt(bb)), -1.0, 1.0));
  } else {
    divergence.set_cosine(aa == bb ? 1 : 0);
  }
}

double Tolerance::Share(const Recorded& actual, const Recorded& expected) const {
  Lanes largest{}, total{};
  ForEachPairOfTiles(actual, expected, [&](const Place& place, const Tile& a, const Tile& b) {
    ForEachElement(place, [&, *this](int row, int lane) {
      const double share =
          std::abs(a[row][lane] - b[row][lane]) / (atol + rtol * std::abs(b[row][lane]));
      largest[lane] = Larger(largest[lane], share);
      total[lane] += share;
    });
  });
  return std::isnan(total.Sum()) ? kNan : largest.Max();
}

}  // namespace zooparity::audit
