#include <algorithm>
#include <cmath>
#include <vector>

#include "judge/executors/cpu/executor.h"

// The reductions of CpuExecutor. A vector's lanes are channels, so all their sums advance together.

namespace zooparity::audit {
namespace {

// The state of one block of channels, between its tiles.
struct Running {
  void Add(const Tile& tile, const Place& place, const Nchw& shape) {
    Position at = PositionOf(place.row, shape);
    for (int row = 0; row < place.rows; ++row) {
      ForEachLane([&](int lane) {
        const double term = tile[row][lane];
        part[lane] += term;
        squares[lane] += term * term;
        excursion[lane] = Larger(excursion[lane], std::abs(total[lane] + part[lane]));
      });
      if (!at.Advance(shape.pixels())) continue;
      ForEachLane([&](int lane) {
        total[lane] += part[lane];
        drift[lane] += std::abs(part[lane]);
        part[lane] = 0;
      });
    }
  }

  // `part` is the sum of the sample under way, and `total` that of those before.
  Lanes part, total, squares, drift, excursion;
};

// Counts slowly changing terms: those within a tolerance of the one two places before.
struct Runs {
  void Add(const Tile& tile, int rows) {
    for (int row = 0; row < rows; ++row) {
      ForEachLane([&](int lane) {
        const double term = tile[row][lane];
        const double is_close = std::abs(term - before_previous[lane]) <= tolerance[lane] ? 1 : 0;
        count[lane] += term != 0 ? is_close : 0;
        before_previous[lane] = previous[lane];
        previous[lane] = term;
      });
    }
  }

  Lanes tolerance, previous, before_previous, count;
};

// The squares of one block of channels, in the sample under way.
struct Squares {
  Lanes peak, energy;
};

}  // namespace

CpuExecutor::Surveyed CpuExecutor::Survey(const TiledTerms& terms) {
  const Nchw& shape = terms.like.shape();
  Samples samples(shape.c, RowsOf(shape));
  std::vector<Running> blocks(BlocksOf(shape));
  Tile tile;
  terms.like.ForEachPlace([&](const Place& place) {
    terms.load(place, tile);
    Update(blocks[place.block()], [&](Running& running) { running.Add(tile, place, shape); });
    samples.TakeFrom(tile, place);
  });
  samples.Sort();
  const auto* const sums = Map<ChannelSurvey>(*this, shape.c, [&](int64_t c) {
    const Running& block = blocks[c / kLanes];
    const int64_t lane = c % kLanes;
    return ChannelSurvey{block.total[lane], block.squares[lane], block.drift[lane],
                         block.excursion[lane]};
  });
  return {shape.c, RowsOf(shape), sums, std::move(samples)};
}

const double* CpuExecutor::CountRuns(const TiledTerms& terms, const double* tolerances) {
  const Nchw& shape = terms.like.shape();
  std::vector<Runs> blocks(BlocksOf(shape));
  for (int64_t c = 0; c < shape.c; ++c) {
    Runs& runs = blocks[c / kLanes];
    runs.tolerance[c % kLanes] = tolerances[c];
    runs.previous[c % kLanes] = runs.before_previous[c % kLanes] = NAN;
  }
  Tile tile;
  terms.like.ForEachPlace([&](const Place& place) {
    terms.load(place, tile);
    Update(blocks[place.block()], [&](Runs& runs) { runs.Add(tile, place.rows); });
  });
  return Map<double>(*this, shape.c,
                     [&](int64_t c) { return blocks[c / kLanes].count[c % kLanes]; });
}

const double* CpuExecutor::LargestIn(const Samples& samples) {
  return Map<double>(*this, samples.channels(), [&](int64_t c) { return samples.LargestIn(c); });
}

const EqualPairs* CpuExecutor::PairsIn(const Samples& samples, const double* tolerances) {
  return Map<EqualPairs>(*this, samples.channels(),
                         [&](int64_t c) { return samples.PairsIn(c, tolerances[c]); });
}

const Plane* CpuExecutor::Planes(const Recorded& tensor) {
  const Nchw& shape = tensor.shape();
  auto* const planes = static_cast<Plane*>(Scratch(shape.n * shape.c * sizeof(Plane)));
  std::vector<Squares> blocks(BlocksOf(shape));
  Tile tile;
  tensor.ForEachPlace([&](const Place& place) {
    tensor.Load(place, tile);
    Update(blocks[place.block()], [&](Squares& squares) {
      Position at = PositionOf(place.row, shape);
      for (int row = 0; row < place.rows; ++row) {
        ForEachLane([&](int lane) {
          const double square = tile[row][lane] * tile[row][lane];
          squares.peak[lane] = Larger(squares.peak[lane], square);
          squares.energy[lane] += square;
        });
        Plane* const first = planes + at.sample * shape.c + place.channel;
        if (!at.Advance(shape.pixels())) continue;
        for (int lane = 0; lane < place.lanes; ++lane)
          first[lane] = {squares.peak[lane], squares.energy[lane]};
        squares = {};
      }
    });
  });
  return planes;
}

}  // namespace zooparity::audit
