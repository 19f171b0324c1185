#include "judge/rules/bands.h"

#include <algorithm>
#include <vector>

namespace zooparity::audit {
namespace {

// For the rows of one tile.
struct alignas(64) RowSums {
  void Add(const TurnedTile& tile, int lanes, const double* weights, const double* square_weights) {
    for (int lane = 0; lane < lanes; ++lane) {
      const double weight = weights[lane], square_weight = square_weights[lane];
      InStep<kTileRows>([&](int row) {
        const double value = tile[lane][row];
        plain[row] += weight * value;
        squares[row] += square_weight * (value * value);
      });
    }
  }

  std::array<double, kTileRows> plain, squares;
};

// For the channels of one tile, at one tap of one band.
struct LaneSums {
  void EndSample() {
    ForEachLane([&](int lane) {
      total[lane] += part[lane];
      drift[lane] += std::abs(part[lane]);
      part[lane] = 0;
    });
  }

  Lanes part, squares, total, drift;
};

}  // namespace

BandSums SumBands(const Recorded& image, const BandSums& weights) {
  const Nchw& shape = image.shape();
  BandSums sums(BandsOf(shape.c) * RowsOf(shape));
  TurnedTile tile;
  image.ForEachPlace([&](const Place& place) {
    image.Load(place, tile);
    const int64_t first = place.channel / kBandChannels * RowsOf(shape) + place.row;
    Vectorized([&] {
      RowSums rows{};
      rows.Add(tile, place.lanes, &weights.plain[place.channel], &weights.squares[place.channel]);
      for (int row = 0; row < place.rows; ++row) {
        sums.plain[first + row] += rows.plain[row];
        sums.squares[first + row] += rows.squares[row];
      }
    });
  });
  return sums;
}

BandSums SumFilters(const Recorded& filters, Axis axis, const BandSums& weights) {
  const Nchw& shape = filters.shape();
  const int64_t taps = shape.pixels(), others = axis == Axis::kOutputs ? shape.c : shape.n;
  BandSums sums(BandsOf(std::ssize(weights.plain)) * taps * others);
  Tile tile;
  filters.ForEachPlace([&](const Place& place) {
    filters.Load(place, tile);
    Vectorized([&] {
      Position at = PositionOf(place.row, shape);
      for (int row = 0; row < place.rows; ++row, at.Advance(taps)) {
        const double* const values = tile[row].data();
        if (axis == Axis::kOutputs) {
          const int64_t first =
              (at.sample / kBandChannels * taps + at.pixel) * others + place.channel;
          const double weight = weights.plain[at.sample],
                       square_weight = weights.squares[at.sample];
          double *const plain = &sums.plain[first], *const squares = &sums.squares[first];
#pragma omp simd
          for (int lane = 0; lane < place.lanes; ++lane) {
            plain[lane] += weight * values[lane];
            squares[lane] += square_weight * values[lane] * values[lane];
          }
        } else {
          const int64_t index =
              (place.channel / kBandChannels * taps + at.pixel) * others + at.sample;
          double plain = 0, squares = 0;
          for (int lane = 0; lane < place.lanes; ++lane) {
            plain += weights.plain[place.channel + lane] * values[lane];
            squares += weights.squares[place.channel + lane] * values[lane] * values[lane];
          }
          sums.plain[index] += plain;
          sums.squares[index] += squares;
        }
      }
    });
  });
  return sums;
}

BandSums Convolve(const Recorded& image, const BandSums& filters, const Reach& reach,
                  int64_t pixels) {
  const Nchw& shape = image.shape();
  const int64_t taps = reach.taps(), bands = std::ssize(filters.plain) / shape.c / taps,
                rows = shape.n * pixels;
  BandSums result(bands * rows);
  // What each of a tile's pixels gives through each tap of each band.
  std::vector<RowSums> shares(bands * taps);
  TurnedTile tile;
  for (int64_t first = 0; first < RowsOf(shape); first += kTileRows) {
    for (int64_t channel = 0; channel < shape.c; channel += kLanes) {
      const Place place = Place::In(shape, first, channel);
      image.Load(place, tile);
      Vectorized([&] {
        for (int64_t i = 0; i < bands * taps; ++i) {
          RowSums sums = channel == 0 ? RowSums{} : shares[i];
          sums.Add(tile, place.lanes, &filters.plain[i * shape.c + channel],
                   &filters.squares[i * shape.c + channel]);
          shares[i] = sums;
        }
      });
    }
    Position at = PositionOf(first, shape);
    for (int row = 0; row < Place::In(shape, first, 0).rows; ++row, at.Advance(shape.pixels())) {
      reach.ForEachFrom(at.pixel, [&](int64_t pixel, int64_t tap) {
        for (int64_t band = 0; band < bands; ++band) {
          const int64_t index = band * rows + at.sample * pixels + pixel;
          result.plain[index] += shares[band * taps + tap].plain[row];
          result.squares[index] += shares[band * taps + tap].squares[row];
        }
      });
    }
  }
  return result;
}

FilterGradient Correlate(const Recorded& x, const BandSums& dy, const Reach& reach,
                         int64_t dy_pixels) {
  const Nchw& shape = x.shape();
  const int64_t taps = reach.taps(), dy_rows = shape.n * dy_pixels,
                bands = std::ssize(dy.plain) / dy_rows;
  std::vector<std::vector<LaneSums>> blocks(BlocksOf(shape), std::vector<LaneSums>(bands * taps));
  Tile tile;
  x.ForEachPlace([&](const Place& place) {
    x.Load(place, tile);
    Vectorized([&, &block = blocks[place.block()]] {
      Position at = PositionOf(place.row, shape);
      for (int row = 0; row < place.rows; ++row) {
        const Lanes values = tile[row];
        reach.ForEachFrom(at.pixel, [&](int64_t pixel, int64_t tap) {
          for (int64_t band = 0; band < bands; ++band) {
            const int64_t index = band * dy_rows + at.sample * dy_pixels + pixel;
            ForEachLane([&values, &sums = block[band * taps + tap], gradient = dy.plain[index],
                         square = dy.squares[index]](int lane) {
              sums.part[lane] += gradient * values[lane];
              sums.squares[lane] += square * (values[lane] * values[lane]);
            });
          }
        });
        if (at.Advance(shape.pixels()))
          std::ranges::for_each(block, [](LaneSums& sums) { sums.EndSample(); });
      }
    });
  });

  FilterGradient gradient{BandSums(bands * taps * shape.c), Values(bands * taps * shape.c)};
  for (int64_t i = 0, index = 0; i < bands * taps; ++i) {
    for (int64_t c = 0; c < shape.c; ++c, ++index) {
      const LaneSums& sums = blocks[c / kLanes][i];
      gradient.sums.plain[index] = sums.total[c % kLanes];
      gradient.sums.squares[index] = sums.squares[c % kLanes];
      gradient.drift[index] = sums.drift[c % kLanes];
    }
  }
  return gradient;
}

}  // namespace zooparity::audit
