#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_

#include <cmath>

#include "judge/executors/gpu/kernels.h"
#include "judge/executors/gpu/reductions.h"

// Tests recorded values against what a function expects of each.

namespace zooparity::gpu_audit {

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

template <typename Recorded, typename Expected>
Check CheckOf(Chain chain, Grid grid, Limits limits, Recorded recorded, Expected expected) {
  const Totals* totals = TotalsOf(chain, grid, limits.element, nullptr, recorded, expected);
  if (limits.is_typical())
    totals = TotalsOf(chain, grid, limits.element, totals, recorded, expected);
  return {0, limits, chain.Publish(totals), grid.spans * grid.span * grid.columns};
}

// Of an output, by expected(row, channel).
template <typename Expected>
Check CheckOutput(Chain chain, const Evidence& evidence, int output, Limits limits,
                  Expected expected) {
  const Table recorded = evidence.outputs[output];
  // Only the limits of typical sizes take notice of planes.
  Check check = CheckOf(chain, limits.is_typical() ? Grid::ByPlanes(recorded) : Grid::Of(recorded),
                        limits, recorded, expected);
  check.output = output;
  return check;
}

// Of an output that has one value for each channel of an image.
Check CheckChannels(Chain chain, const Evidence& evidence, int output,
                    const BoundedValue* expected);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_CHECKS_H_
