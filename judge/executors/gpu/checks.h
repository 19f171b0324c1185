#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_

#include <cmath>
#include <optional>

#include "judge/bounds/bands.h"
#include "judge/bounds/narrow_sums.h"
#include "judge/bounds/room.h"
#include "judge/bounds/sum_shapes.h"
#include "judge/executors/gpu/lookahead.h"
#include "judge/executors/gpu/reductions.h"

// Tests recorded values against what a function expects of each.

namespace zooparity::gpu_audit {

using audit::BandSum;
using audit::BoundedValue;
using audit::Limits;
using audit::Pair;

// One value that is tested.
struct Tested {
  double recorded;
  BoundedValue expected;
};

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
    plain_errors += other.plain_errors;
    plain_exacts += other.plain_exacts;
    largest_plain = Larger(largest_plain, other.largest_plain);
    nonzero += other.nonzero;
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
  // As audit::PlainErrors, and the number of exact values that are not zero.
  double plain_errors, plain_exacts, largest_plain, nonzero;
};

// As audit::Dependence has it, but with the square of `typical`.
struct Gain {
  ZOOPARITY_HOST_DEVICE void Join(const Gain& other) {
    along += other.along;
    typical += other.typical;
  }

  double along, typical;
};

// The test of one of an operation's outputs.
struct Check {
  int output;
  Limits limits;
  const Totals* totals;
  // How many values were tested.
  int count;
  // Each plane is a single element, and `totals` takes no notice of them.
  bool is_flat = false;
  // Set if the values are the sums of bands. `bands` is then the total of the recorded ones.
  std::optional<audit::Banding> banding;
  const BandSum* bands = nullptr;
  // For a gradient of filters: the channels of dy; and the gain, if the filters are independent.
  const audit::ChannelSurvey* dy = nullptr;
  const Gain* gain = nullptr;
};

// What a result is allowed for 16 bits.
struct Allowance {
  audit::Room room{DATA_TYPE_F32};
  audit::NarrowSums sums;
  // Null, or for each element of the result in row-major order, the survey of its terms.
  const audit::ChannelSurvey* terms = nullptr;
};

// The first gives only what the next pass needs. Only the last gives `largest_plane` a meaning.
enum class Sweep { kForScales, kWhole, kByPlanes };

// `earlier` is null, or the totals of the pass before, which give the RMS of the exact values and
// that of the bounds.
template <typename Expected>
const Totals* TotalsOf(Chain& chain, Sweep pass, double limit, Allowance allowance,
                       const Totals* earlier, Table table, Lookahead lookahead, Expected expected) {
  const double count = table.size();
  const Pair* const scales = chain.Map<Pair>(1, [=] ZOOPARITY_KERNEL(int /*thread*/) {
    if (earlier == nullptr) return Pair{0, 0};
    return Pair{std::sqrt(audit::Share(earlier->plain_exacts, earlier->nonzero)),
                std::sqrt(earlier->squared_bounds / count)};
  });
  const auto add = [=] ZOOPARITY_KERNEL(Totals & totals, int row, int column) {
    lookahead.From(table, row, column);
    const Tested sample = expected(row, column);
    const double plain = sample.expected.exact;
    double exact = plain, bound = sample.expected.bound;
    if (allowance.sums.applies()) {
      const double squares =
          allowance.terms == nullptr ? 0 : allowance.terms[table.IndexOf(row, column)].squares;
      bound = allowance.sums.Bound(sample.expected, scales->first,
                                   squares > 0 ? std::sqrt(squares) : 0);
    }
    totals.squared_bounds += bound * bound;
    totals.plain_exacts += plain * plain;
    totals.nonzero += plain != 0 ? 1 : 0;
    if (pass == Sweep::kForScales) return;
    if (allowance.room.is_any()) exact = allowance.room.Allow(sample.recorded, plain);
    const double error = std::abs(sample.recorded - exact),
                 allowed = limit * (bound + scales->second);
    totals.squared_errors += error * error;
    totals.squared_exacts += exact * exact;
    totals.largest_error = Larger(totals.largest_error, error);
    totals.largest_exact = Larger(totals.largest_exact, std::abs(exact));
    totals.largest_bound = Larger(totals.largest_bound, bound);
    if (error > totals.worst_share * allowed) totals.worst_share = error / allowed;
    totals.plain_errors += (sample.recorded - plain) * (sample.recorded - plain);
    totals.largest_plain = Larger(totals.largest_plain, std::abs(plain));
  };
  const bool by_planes = pass == Sweep::kByPlanes;
  const Grid grid = by_planes ? Grid::ByPlanes(table) : Grid::Of(table);
  const Parts<Totals> parts = OverStretches<Totals>(chain, grid, add, /*joins_blocks=*/!by_planes);
  const Parts<Totals> planes = Joined(chain, parts, by_planes ? grid.stretches : 1);
  return Total<true>(chain, planes.values, planes.rows * planes.columns);
}

// Of a table with these lengths. Nothing waits for a check, so it takes a chain of its own.
template <typename Expected>
Check CheckOf(Chain chain, int output, Table table, Limits limits, Allowance allowance,
              Expected expected, const Lookahead& lookahead = {}) {
  int passes = limits.is_typical() ? 2 : 1;
  if (allowance.sums.applies()) {
    allowance.sums = allowance.sums.From(limits);
    limits = audit::kNarrowSums;
    passes = 3;
  }
  // Only the limits of typical sizes take notice of planes.
  const bool is_flat = table.pixels() == 1, has_planes = limits.is_typical() && !is_flat;
  const Totals* totals = nullptr;
  const Sweep last = has_planes ? Sweep::kByPlanes : Sweep::kWhole;
  for (int pass = 1; pass <= passes; ++pass) {
    totals = TotalsOf(chain, pass == passes ? last : Sweep::kForScales, limits.element, allowance,
                      totals, table, lookahead, expected);
  }
  return {output, limits, chain.Publish(totals), table.size(), is_flat};
}

// By expected(row, channel).
template <typename Expected>
Check CheckTable(const Chain& chain, int output, Table recorded, Limits limits,
                 const Allowance& allowance, const Lookahead& lookahead, Expected expected) {
  const auto tested = [=] ZOOPARITY_KERNEL(int row, int column) {
    return Tested{recorded(row, column), expected(row, column)};
  };
  return CheckOf(chain, output, recorded, limits, allowance, tested, lookahead);
}

// By expected(coordinates).
template <typename Expected>
Check CheckByCoordinates(const Chain& chain, int output, Table recorded, Limits limits,
                         const Allowance& allowance, const Lookahead& lookahead,
                         Expected expected) {
  const auto tested = [=] ZOOPARITY_KERNEL(int row, int column) {
    const audit::Coordinates at{recorded.IndexOf(row, column), row / recorded.pixels(), column,
                                row % recorded.pixels()};
    return Tested{recorded(row, column), expected(at)};
  };
  return CheckOf(chain, output, recorded, limits, allowance, tested, lookahead);
}

// `expected` is in row-major order.
Check CheckFilters(Chain chain, Table recorded, const Allowance& allowance,
                   const BoundedValue* expected, const audit::ChannelSurvey* dy,
                   bool are_independent);

// By expected(row, band).
template <typename Expected>
Check CheckBands(Chain chain, const audit::Banding& banding, Parts<BandSum> own,
                 Expected expected) {
  Check check = CheckOf(chain, 0, {nullptr, 1, own.columns, own.rows, 1}, banding.limits, {},
                        [=] ZOOPARITY_KERNEL(int row, int band) {
                          return Tested{own(row, band).plain, expected(row, band)};
                        });
  check.banding = banding;
  check.bands = chain.Publish(Total(chain, own.values, check.count));
  return check;
}

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_
