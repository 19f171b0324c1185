#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_

#include <cmath>
#include <optional>

#include "judge/bounds/bands.h"
#include "judge/executors/gpu/reductions.h"

// Tests recorded values against what a function expects of each.

namespace zooparity::gpu_audit {

using audit::BandSum;
using audit::BoundedValue;
using audit::Limits;

// A result against its expectation. A value that is not finite spoils its sum.
struct Totals {
  ZOOPARITY_HOST_DEVICE void Join(const Totals& other) {
    squared_errors += other.squared_errors;
    squared_exacts += other.squared_exacts;
    squared_bounds += other.squared_bounds;
    largest_plane = Larger(largest_plane, other.largest_plane);
    largest_error = Larger(largest_error, other.largest_error);
    largest_exact = Larger(largest_exact, other.largest_exact);
    largest_bound = Larger(largest_bound, other.largest_bound);
    worst_share = Larger(worst_share, other.worst_share);
  }
  ZOOPARITY_HOST_DEVICE Totals Closed() const {
    Totals plane = *this;
    plane.largest_plane = squared_bounds;
    return plane;
  }

  double squared_errors, squared_exacts, squared_bounds;
  // The largest sum of the squared bounds of one plane.
  double largest_plane;
  double largest_error, largest_exact, largest_bound;
  // The largest error as a share of its element's limit.
  double worst_share;
};

// The test of one of an operation's outputs.
struct Check {
  int output;
  Limits limits;
  const Totals* totals;
  // How many values were tested.
  int count;
  // Set if those are the sums of bands. `bands` is then the total of the recorded ones.
  std::optional<audit::Banding> banding;
  const BandSum* bands = nullptr;
};

// `unpooled` is null, or the totals of a first pass, which give the RMS of the bounds.
template <typename Recorded, typename Expected>
const Totals* TotalsOf(Chain& chain, Grid grid, double limit, const Totals* unpooled,
                       Recorded recorded, Expected expected) {
  const double count = static_cast<double>(grid.spans) * grid.span * grid.columns;
  const Totals* const columns =
      OverColumns<Totals>(chain, grid, [=] ZOOPARITY_KERNEL(Totals & totals, int row, int column) {
        const double pooled = unpooled == nullptr ? 0 : std::sqrt(unpooled->squared_bounds / count);
        const auto [exact, bound] = expected(row, column);
        const double error = std::abs(recorded(row, column) - exact),
                     allowed = limit * (bound + pooled);
        totals.squared_errors += error * error;
        totals.squared_exacts += exact * exact;
        totals.squared_bounds += bound * bound;
        totals.largest_error = Larger(totals.largest_error, error);
        totals.largest_exact = Larger(totals.largest_exact, std::abs(exact));
        totals.largest_bound = Larger(totals.largest_bound, bound);
        if (error > totals.worst_share * allowed) totals.worst_share = error / allowed;
      });
  return Total(chain, columns, grid.columns);
}

// Nothing waits for a check, so it takes a chain of its own.
template <typename Recorded, typename Expected>
Check CheckOf(Chain chain, int output, Grid grid, Limits limits, Recorded recorded,
              Expected expected) {
  const Totals* totals = TotalsOf(chain, grid, limits.element, nullptr, recorded, expected);
  if (limits.is_typical())
    totals = TotalsOf(chain, grid, limits.element, totals, recorded, expected);
  return {output, limits, chain.Publish(totals), grid.spans * grid.span * grid.columns};
}

// By expected(row, channel).
template <typename Expected>
Check CheckTable(const Chain& chain, int output, Table recorded, Limits limits, Expected expected) {
  // Only the limits of typical sizes take notice of planes.
  return CheckOf(chain, output, limits.is_typical() ? Grid::ByPlanes(recorded) : Grid::Of(recorded),
                 limits, recorded, expected);
}

// By expected(coordinates).
template <typename Expected>
Check CheckByCoordinates(const Chain& chain, int output, Table recorded, Limits limits,
                         Expected expected) {
  // Planes of one element get a column each, or few threads would have to join them all.
  const bool is_flat = limits.is_typical() && recorded.pixels() == 1;
  const Grid grid = is_flat               ? Grid(1, 1, recorded.size())
                    : limits.is_typical() ? Grid::ByPlanes(recorded)
                                          : Grid::Of(recorded);
  return CheckOf(
      chain, output, grid, limits,
      [=] ZOOPARITY_KERNEL(int row, int column) {
        return is_flat ? recorded[column] : recorded(row, column);
      },
      [=] ZOOPARITY_KERNEL(int row, int column) {
        const int sample = is_flat ? column / recorded.c : row / recorded.pixels(),
                  channel = is_flat ? column % recorded.c : column, pixel = row % recorded.pixels(),
                  index = (sample * recorded.c + channel) * recorded.pixels() + pixel;
        return expected(audit::Coordinates{index, sample, channel, pixel});
      });
}

// By expected(row, band).
template <typename Expected>
Check CheckBands(Chain chain, const audit::Banding& banding, Parts<BandSum> own,
                 Expected expected) {
  Check check = CheckOf(
      chain, 0, {1, own.rows, own.columns}, banding.limits,
      [=] ZOOPARITY_KERNEL(int row, int band) { return own(row, band).plain; }, expected);
  check.banding = banding;
  check.bands = chain.Publish(Total(chain, own.values, check.count));
  return check;
}

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_
