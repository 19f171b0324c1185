#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_REDUCTIONS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_REDUCTIONS_H_

#include <algorithm>
#include <bit>
#include <cmath>

#include "judge/executors/gpu/block.h"
#include "judge/executors/gpu/table.h"

// Each thread sums up a stretch of one column into a part, and trees of threads join the parts in
// their order. A part starts as `Part{}` and has Join(the next part).

namespace zooparity::gpu_audit {

// A table whose rows are cut into spans, and each span into stretches.
struct Grid {
  // A GPU is busy with about 2^18 threads. More would only make more parts.
  Grid(int spans, int span, int columns)
      : Grid(spans, span, columns,
             static_cast<int>(std::max<int64_t>(int64_t{spans} * span * columns >> 18, 16))) {}
  Grid(int spans, int span, int columns, int stretch)
      : spans(spans),
        span(span),
        columns(columns),
        stretch(stretch),
        stretches(std::max(PiecesOf(span, stretch), 1)) {}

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

// How many threads of a block share one sum of so many terms. It is a power of two.
inline int SlicesFor(int64_t terms) {
  constexpr int kTermsPerThread = 8;
  return static_cast<int>(
      std::bit_ceil<uint64_t>(std::min<int64_t>(PiecesOf(terms, kTermsPerThread), kBlockLanes)));
}

// `parts` has one for each lane. This joins each run of `slices` parts that lie `stride` apart into
// the first of them.
template <typename Part>
ZOOPARITY_KERNEL void JoinSlices(Part* parts, int slices, int stride) {
  for (int step = stride; step < slices * stride; step *= 2) {
    EachLane([&](int lane) {
      if ((lane & (2 * step - stride)) == 0) parts[lane].Join(parts[lane + step]);
    });
  }
}

// Calls add(part, row, column) for each element, and gives a row of parts for each stretch. With
// `joins_blocks` it gives one column of far fewer parts, which serve only for their total.
template <typename Part, typename Add>
Parts<Part> OverStretches(Chain& chain, Grid grid, Add add, bool joins_blocks = false) {
  const int rows = grid.spans * grid.stretches, threads = rows * grid.columns,
            blocks = PiecesOf(threads, kBlockLanes);
  Part* const parts = chain.Scratch<Part>(joins_blocks ? blocks : threads);
  // A thread mostly waits for its last result, so many threads do better than many registers.
  constexpr int kBlocks = 6;
  ForEachBlock<kBlocks>(chain, blocks, [=] ZOOPARITY_KERNEL(int block) {
    Part* const shared = SharedArray<Part, kBlockLanes>();
    EachLane([&](int lane) {
      const int thread = block * kBlockLanes + lane, column = thread % grid.columns,
                index = thread / grid.columns, start = index / grid.stretches * grid.span,
                first = start + index % grid.stretches * grid.stretch,
                end = thread < threads ? std::min(first + grid.stretch, start + grid.span) : 0;
      Part part{};
      for (int row = first; row < end; ++row) add(part, row, column);
      if (joins_blocks) {
        shared[lane] = part;
      } else if (thread < threads) {
        parts[thread] = part;
      }
    });
    if (!joins_blocks) return;
    JoinSlices(shared, kBlockLanes, 1);
    EachLane([&](int lane) {
      if (lane == 0) parts[block] = shared[0];
    });
  });
  return joins_blocks ? Parts<Part>{parts, blocks, 1} : Parts<Part>{parts, rows, grid.columns};
}

template <typename Part, bool kCloses>
struct Joining {
  ZOOPARITY_KERNEL Part OfSlice(int result, int slice) const {
    const int column = result % parts.columns, start = result / parts.columns * group,
              stretch = PiecesOf(group, slices), first = start + slice * stretch,
              end = std::min(std::min(first + stretch, start + group), parts.rows);
    Part part{};
    for (int row = first; row < end; ++row) {
      if constexpr (kCloses) {
        part.Join(parts(row, column).Closed());
      } else {
        part.Join(parts(row, column));
      }
    }
    return part;
  }

  ZOOPARITY_KERNEL void operator()(int block) const {
    const int width = kBlockLanes / slices, first = block * width;
    Part* const shared = SharedArray<Part, kBlockLanes>();
    EachLane([&](int lane) {
      const int result = first + lane % width;
      shared[lane] = result < count ? OfSlice(result, lane / width) : Part{};
    });
    JoinSlices(shared, slices, width);
    EachLane([&](int lane) {
      if (lane < width && first + lane < count) results[first + lane] = shared[lane];
    });
  }

  Parts<Part> parts;
  int group, slices;
  Part* results;
  int count;
};

// Joins each `group` of rows into one. With `kCloses`, each part goes in as its Closed().
template <bool kCloses = false, typename Part>
Parts<Part> Joined(Chain& chain, Parts<Part> parts, int group) {
  if (group == 1 && !kCloses) {
    chain.Skip();
    return parts;
  }
  const int rows = PiecesOf(parts.rows, group), count = rows * parts.columns,
            slices = SlicesFor(group);
  Part* const results = chain.Scratch<Part>(count);
  ForEachBlock(chain, PiecesOf(count, kBlockLanes / slices),
               Joining<Part, kCloses>{parts, group, slices, results, count});
  return {results, rows, parts.columns};
}

// Joins all rows into one, in two rounds if a block would take long over them.
template <bool kCloses = false, typename Part>
const Part* AllJoined(Chain& chain, Parts<Part> parts) {
  constexpr int kMostRowsAtOnce = 16 * kBlockLanes;
  parts = Joined<kCloses>(chain, parts, std::min(parts.rows, +kMostRowsAtOnce));
  return Joined(chain, parts, parts.rows).values;
}

// Joins `count` parts into one.
template <bool kCloses = false, typename Part>
const Part* Total(Chain& chain, const Part* values, int count) {
  return AllJoined<kCloses>(chain, Parts<Part>{values, count, 1});
}

template <typename Part, typename Add>
Parts<Part> OverSpans(Chain& chain, Grid grid, Add add) {
  return Joined(chain, OverStretches<Part>(chain, grid, add), grid.stretches);
}

// One part for each column. That of a span goes in as its Closed().
template <typename Part, typename Add>
const Part* OverColumns(Chain& chain, Grid grid, Add add) {
  if (grid.span >= grid.stretch) return AllJoined<true>(chain, OverSpans<Part>(chain, grid, add));
  // A thread takes several spans, or the parts would be larger than the table.
  const int span = grid.span;
  const Parts<Part> closed =
      OverStretches<Part>(chain, {1, grid.spans, grid.columns, grid.stretch / span},
                          [=] ZOOPARITY_KERNEL(Part & part, int index, int column) {
                            Part own{};
                            for (int i = 0; i < span; ++i) add(own, index * span + i, column);
                            part.Join(own.Closed());
                          });
  chain.Skip();
  return AllJoined(chain, closed);
}

template <typename Part, typename Add>
const Part* OverAll(Chain& chain, Grid grid, Add add) {
  return AllJoined(chain, OverStretches<Part>(chain, grid, add, /*joins_blocks=*/true));
}

// Calls add(part, index) for each index below `count`.
template <typename Part, typename Add>
const Part* OverIndices(Chain& chain, int count, Add add) {
  const int columns = std::clamp(count, 1, Launch::kThreadsPerBlock);
  return OverAll<Part>(chain, {1, PiecesOf(count, columns), columns},
                       [=] ZOOPARITY_KERNEL(Part & part, int row, int column) {
                         if (const int index = row * columns + column; index < count)
                           add(part, index);
                       });
}

// Calls finish(row, the join of term(row, column) over all columns), in any order of the columns.
template <typename Part, typename Term, typename Finish>
void OverRows(Chain& chain, int64_t rows, int columns, Term term, Finish finish) {
  const int slices = SlicesFor(columns), height = kBlockLanes / slices;
  ForEachBlock(chain, PiecesOf(rows, height), [=] ZOOPARITY_KERNEL(int block) {
    Part* const shared = SharedArray<Part, kBlockLanes>();
    const int64_t first = int64_t{block} * height;
    EachLane([&](int lane) {
      const int64_t row = first + lane / slices;
      Part part{};
      for (int column = lane % slices; row < rows && column < columns; column += slices)
        part.Join(term(row, column));
      shared[lane] = part;
    });
    JoinSlices(shared, slices, 1);
    EachLane([&](int lane) {
      if (lane < height && first + lane < rows)
        finish(first + lane, shared[int64_t{lane} * slices]);
    });
  });
}

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_REDUCTIONS_H_
