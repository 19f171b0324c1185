#include "judge/executors/cpu/bands.h"

#include <algorithm>
#include <vector>

#include "judge/executors/cpu/windows.h"

namespace zooparity::audit {
namespace {

// For the rows of one tile.
struct alignas(64) RowSums {
  // weight_of(lane) gives a BandSum.
  template <typename WeightOf>
  void Add(const TurnedTile& tile, int lanes, const WeightOf& weight_of) {
    for (int lane = 0; lane < lanes; ++lane) {
      const double weight = weight_of(lane).plain, square_weight = weight_of(lane).squares;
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

BandSums BandProducts::SumBands(const Recorded& image, const BandSum* weights) {
  const Nchw& shape = image.shape();
  BandSums sums(RowsOf(shape), BandsOf(shape.c));
  TurnedTile tile;
  image.ForEachPlace([&](const Place& place) {
    image.Load(place, tile);
    const int64_t first = place.channel / kBandChannels * RowsOf(shape) + place.row;
    Vectorized([&] {
      RowSums rows{};
      rows.Add(tile, place.lanes, [&](int lane) { return weights[place.channel + lane]; });
      for (int row = 0; row < place.rows; ++row) {
        sums.plain[first + row] += rows.plain[row];
        sums.squares[first + row] += rows.squares[row];
      }
    });
  });
  return sums;
}

BandSums BandProducts::SumFilters(const Recorded& filters, FilterAxis axis,
                                  const BandSum* weights) {
  const Nchw& shape = filters.shape();
  const int64_t taps = shape.pixels(), others = axis == FilterAxis::kOutputs ? shape.c : shape.n;
  BandSums sums(taps * others, BandsOf(axis == FilterAxis::kOutputs ? shape.n : shape.c));
  Tile tile;
  filters.ForEachPlace([&](const Place& place) {
    filters.Load(place, tile);
    Vectorized([&] {
      Position at = PositionOf(place.row, shape);
      for (int row = 0; row < place.rows; ++row, at.Advance(taps)) {
        const double* const values = tile[row].data();
        if (axis == FilterAxis::kOutputs) {
          const int64_t first =
              (at.sample / kBandChannels * taps + at.pixel) * others + place.channel;
          const double weight = weights[at.sample].plain,
                       square_weight = weights[at.sample].squares;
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
            plain += weights[place.channel + lane].plain * values[lane];
            squares += weights[place.channel + lane].squares * values[lane] * values[lane];
          }
          sums.plain[index] += plain;
          sums.squares[index] += squares;
        }
      }
    });
  });
  return sums;
}

BandSums BandProducts::Convolve(const Recorded& image, const BandSums& filters,
                                const Windowing& windowing, Direction direction) {
  const Nchw& shape = image.shape();
  const Reach reach(windowing, direction);
  const int64_t taps = reach.taps(), bands = filters.bands,
                pixels = windowing.To(direction).pixels(), rows = shape.n * pixels;
  BandSums result(rows, bands);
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
          sums.Add(tile, place.lanes,
                   [plain = &filters.plain[i * shape.c + channel],
                    squares = &filters.squares[i * shape.c + channel]](int lane) {
                     return BandSum{plain[lane], squares[lane]};
                   });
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

void BandProducts::Correlate(const Recorded& x, const BandSums& dy, const Windowing& windowing,
                             BandGradient* gradients) {
  const Nchw& shape = x.shape();
  const Reach reach(windowing, Direction::kForward);
  const int64_t taps = reach.taps(), dy_pixels = windowing.y.pixels(), dy_rows = dy.rows,
                bands = dy.bands;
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

  for (int64_t row = 0; row < taps * shape.c; ++row) {
    const int64_t tap = row / shape.c, c = row % shape.c, lane = c % kLanes;
    for (int64_t band = 0; band < bands; ++band) {
      const LaneSums& sums = blocks[c / kLanes][band * taps + tap];
      gradients[row * bands + band] = {{sums.total[lane], sums.squares[lane]}, sums.drift[lane]};
    }
  }
}

}  // namespace zooparity::audit
