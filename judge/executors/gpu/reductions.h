#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_REDUCTIONS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_REDUCTIONS_H_

#include <algorithm>
#include <cmath>

#include "judge/executors/gpu/chain.h"
#include "judge/executors/gpu/table.h"

// Each thread sums up a stretch of one column into a part, and further kernels join the parts. A
// part starts as `Part{}` and has Join(the next part).

namespace zooparity::gpu_audit {

// A table whose rows are cut into spans, and each span into stretches.
struct Grid {
  // As long as will still keep a GPU busy.
  Grid(int spans, int span, int columns)
      : Grid(spans, span, columns,
             static_cast<int>(std::clamp<int64_t>(int64_t{spans} * span * columns >> 12, 8, 256))) {
  }
  Grid(int spans, int span, int columns, int stretch)
      : spans(spans),
        span(span),
        columns(columns),
        stretch(stretch),
        stretches(std::max((span + stretch - 1) / stretch, 1)) {}

  static Grid Of(const Table& table) { return {1, table.rows(), table.c}; }
  static Grid ByPlanes(const Table& table) { return {table.n, table.pixels(), table.c}; }

  int spans, span, columns, stretch;
  // In each span.
  int stretches;
};

template <typename Part>
struct Parts {
  ZOOPARITY_HOST_DEVICE const Part& operator()(int row, int column) const {
    return values[row * columns + column];
  }

  const Part* values;
  int rows, columns;
};

// Calls add(part, row, column) for each element, and gives a row of parts for each stretch.
template <typename Part, typename Add>
Parts<Part> OverStretches(Chain& chain, Grid grid, Add add) {
  const int rows = grid.spans * grid.stretches;
  const Part* const parts =
      chain.Map<Part>(int64_t{rows} * grid.columns, [=] ZOOPARITY_KERNEL(int thread) {
        const int column = thread % grid.columns, index = thread / grid.columns,
                  start = index / grid.stretches * grid.span,
                  first = start + index % grid.stretches * grid.stretch,
                  end = std::min(first + grid.stretch, start + grid.span);
        Part part{};
        for (int row = first; row < end; ++row) add(part, row, column);
        return part;
      });
  return {parts, rows, grid.columns};
}

// Joins each `group` of rows into one.
template <typename Part>
Parts<Part> Joined(Chain& chain, Parts<Part> parts, int group) {
  if (group > 1) {
    return OverStretches<Part>(
        chain, {1, parts.rows, parts.columns, group},
        [=] ZOOPARITY_KERNEL(Part & part, int row, int column) { part.Join(parts(row, column)); });
  }
  chain.Skip();
  return parts;
}

template <typename Part, typename Add>
Parts<Part> OverSpans(Chain& chain, Grid grid, Add add) {
  return Joined(chain, OverStretches<Part>(chain, grid, add), grid.stretches);
}

// One part for each column. That of a span goes in as its Closed().
template <typename Part, typename Add>
const Part* OverColumns(Chain& chain, Grid grid, Add add) {
  const Parts<Part> spans = OverSpans<Part>(chain, grid, add);
  return OverStretches<Part>(chain, {1, spans.rows, spans.columns, spans.rows},
                             [=] ZOOPARITY_KERNEL(Part & part, int row, int column) {
                               part.Join(spans(row, column).Closed());
                             })
      .values;
}

// Joins `count` parts into one.
template <typename Part>
const Part* Total(Chain& chain, const Part* values, int count) {
  constexpr int kRounds = 3;
  const int group = static_cast<int>(std::pow(count, 1.0 / kRounds)) + 1;
  Parts<Part> parts{values, count, 1};
  for (int round = 0; round < kRounds; ++round) parts = Joined(chain, parts, group);
  return parts.values;
}

template <typename Part, typename Add>
const Part* OverAll(Chain& chain, Grid grid, Add add) {
  const Parts<Part> parts = OverStretches<Part>(chain, grid, add);
  return Total(chain, parts.values, parts.rows * parts.columns);
}

// Calls add(part, index) for each index below `count`.
template <typename Part, typename Add>
const Part* OverIndices(Chain& chain, int count, Add add) {
  const int columns = std::clamp(count, 1, Launch::kThreadsPerBlock);
  return OverAll<Part>(chain, {1, (count + columns - 1) / columns, columns},
                       [=] ZOOPARITY_KERNEL(Part & part, int row, int column) {
                         if (const int index = row * columns + column; index < count)
                           add(part, index);
                       });
}

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_REDUCTIONS_H_
