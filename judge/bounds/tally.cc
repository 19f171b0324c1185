#include "judge/bounds/tally.h"

#include <cmath>
#include <random>
#include <vector>

#include "judge/bounds/digest.h"

namespace zooparity::audit {
namespace {

void LoadExpected(const Expectation::Fill& fill, const Place& place, BoundedTile& tile) {
  fill(place, tile);
  if (place.lanes == kLanes) return;
  // Not a loop from the first spare lane on: GCC 12 would take its address to be aligned.
  ForEachElement(place, [&tile, lanes = place.lanes](int row, int lane) {
    const auto [exact, bound] = tile.At(row, lane);
    tile.Set(row, lane, {lane < lanes ? exact : 0, lane < lanes ? bound : 0});
  });
}

class Tallier {
 public:
  Tallier(const Nchw& shape, double limit, double pooled)
      : shape_(shape), limit_(limit), pooled_(pooled), planes_(BlocksOf(shape)) {}

  void Add(const Place& place, const Tile& recorded, const BoundedTile& expected) {
    const double threshold = std::min(tally_.worst_share, 1.0) * limit_, pooled = pooled_;
    Update(sums_, [&](Sums& sums) {
      sums.excess = {};
      for (int row = 0; row < place.rows; ++row) {
        ForEachLaneAndSlot([&](int lane, int slot) {
          const double exact = expected.exact[row][lane], bound = expected.bound[row][lane],
                       error = std::abs(recorded[row][lane] - exact);
          sums.errors[slot] += error * error;
          sums.exacts[slot] += exact * exact;
          sums.largest_exact[slot] = Larger(sums.largest_exact[slot], std::abs(exact));
          sums.excess[slot] = Larger(sums.excess[slot], error - threshold * (bound + pooled));
        });
      }
    });
    AddBounds(place, expected.bound);
    tally_.fingerprint += DigestOf(recorded, place, shape_);
    // Few tiles hold a new worst element, so only those pay for divisions.
    if (!(sums_.excess.Sum() + 0 * sums_.errors.Sum() <= 0)) Inspect(place, recorded, expected);
  }

  Tally Finish() {
    tally_.error = std::sqrt(sums_.errors.Sum());
    tally_.exact = std::sqrt(sums_.exacts.Sum());
    tally_.bound = std::sqrt(bounds_.Sum());
    tally_.plane_bound = std::sqrt(largest_plane_.Max());
    tally_.largest_exact = sums_.largest_exact.Max();
    tally_.largest_bound = largest_bound_.Max();
    return tally_;
  }

 private:
  struct Sums {
    // Of squares.
    Slots errors, exacts;
    Slots largest_exact;
    // How far an error of this tile is above the worst share so far, or above its limit.
    Slots excess;
  };

  void AddBounds(const Place& place, const Tile& bounds) {
    Vectorized([&] {
      Lanes plane = planes_[place.block()], largest = largest_bound_;
      Position at = PositionOf(place.row, shape_);
      for (int row = 0; row < place.rows; ++row) {
        ForEachLane([&](int lane) {
          plane[lane] += bounds[row][lane] * bounds[row][lane];
          largest[lane] = Larger(largest[lane], bounds[row][lane]);
        });
        if (!at.Advance(shape_.pixels())) continue;
        ForEachLane([&](int lane) {
          bounds_[lane] += plane[lane];
          largest_plane_[lane] = Larger(largest_plane_[lane], plane[lane]);
          plane[lane] = 0;
        });
      }
      planes_[place.block()] = plane;
      largest_bound_ = largest;
    });
  }

  void Inspect(const Place& place, const Tile& recorded, const BoundedTile& expected) {
    for (int row = 0; row < place.rows; ++row) {
      for (int lane = 0; lane < place.lanes; ++lane) {
        const BoundedValue value = expected.At(row, lane);
        const double own = recorded[row][lane], error = std::abs(own - value.exact),
                     allowed = limit_ * (value.bound + pooled_);
        if (error <= std::min(tally_.worst_share, 1.0) * allowed) continue;
        const Tally::Element element{place.Index(shape_, row, lane), own, value};
        if (!std::isfinite(own) &&
            (tally_.non_finite++ == 0 || element.index < tally_.first_non_finite.index))
          tally_.first_non_finite = element;
        tally_.beyond_limit += error > allowed;
        const double share = error / allowed;
        if (share > tally_.worst_share ||
            (share == tally_.worst_share && element.index < tally_.worst.index)) {
          tally_.worst_share = share;
          tally_.worst = element;
        }
      }
    }
  }

  const Nchw shape_;
  const double limit_;
  const double pooled_;
  Sums sums_{};
  // By block of channels: the squared bounds of the sample under way.
  std::vector<Lanes> planes_;
  // The sums of such planes, and the largest.
  Lanes bounds_{}, largest_plane_{};
  Lanes largest_bound_{};
  Tally tally_;
};

}  // namespace

Tally TallyOf(const Recorded& recorded, const Expectation& expected, double pooled) {
  const Expectation::Fill fill = expected.Tiles(recorded.shape());
  Tallier tallier(recorded.shape(), expected.limits.element, pooled);
  Tile own;
  BoundedTile tile;
  recorded.ForEachPlace([&](const Place& place) {
    recorded.Load(place, own);
    LoadExpected(fill, place, tile);
    tallier.Add(place, own, tile);
  });
  return tallier.Finish();
}

double EstimateRmsBound(const Recorded& recorded, const Expectation& expected) {
  constexpr int64_t kTiles = 64;
  const Nchw& shape = recorded.shape();
  const Expectation::Fill fill = expected.Tiles(shape);
  const int64_t blocks = BlocksOf(shape),
                tiles = (RowsOf(shape) + kTileRows - 1) / kTileRows * blocks,
                stretch = std::max<int64_t>(tiles / kTiles, 1);
  std::minstd_rand engine;
  Lanes squares{};
  double count = 0;
  BoundedTile tile;
  for (int64_t first = 0; first + stretch <= tiles; first += stretch) {
    const int64_t index = first + static_cast<int64_t>(engine()) % stretch;
    const Place place = Place::In(shape, index / blocks * kTileRows, index % blocks * kLanes);
    LoadExpected(fill, place, tile);
    ForEachElement(place, [&](int row, int lane) {
      squares[lane] += tile.bound[row][lane] * tile.bound[row][lane];
    });
    count += place.rows * place.lanes;
  }
  return std::sqrt(squares.Sum() / count);
}

}  // namespace zooparity::audit
