#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_MULTIPLICATION_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_MULTIPLICATION_H_

#include <algorithm>
#include <type_traits>

#include "judge/executors/gpu/block.h"
#include "judge/executors/gpu/table.h"

// Batches of matrix products in fp64. The judge has kernels of its own for them, because cuBLAS is
// one of the libraries that it audits.

namespace zooparity::gpu_audit {

// The factors on one side of a batch of products. A line gives a row or a column of each result.
template <typename Factor>
struct Lines {
  const Factor* values;
  int batch_stride, line_stride, depth_stride;
};

// Its sums go over the taps of windows, and over `depth` for each tap. A Result is a double, or a
// Pair of the sum and the sum of the terms' squares.
template <typename Factor, typename Result>
struct Multiplication {
  static constexpr bool kHasSquares = std::is_same_v<Result, audit::Pair>;

  ZOOPARITY_KERNEL const Factor* Lefts(int batch) const {
    return left.values + int64_t{batch} * left.batch_stride;
  }
  ZOOPARITY_KERNEL const Factor* Rights(int batch, int tap) const {
    return right.values + int64_t{batch} * right.batch_stride +
           int64_t{tap} * depth * right.depth_stride;
  }
  ZOOPARITY_KERNEL void Store(int batch, int row, int column, double sum, double squares) const {
    Result& element = result[batch * batch_stride + row * row_stride + column];
    if constexpr (kHasSquares) {
      element = {sum, squares};
    } else {
      element = adds ? element + sum : sum;
    }
  }

  Lines<Factor> left, right;
  int batches, rows, columns, depth;
  Result* result;
  int64_t batch_stride, row_stride;
  // A double is added to the one that is there.
  bool adds = false;
  // They lead from a row of the result to the lines of `left`.
  Windows windows = {{1, 1, 0, 1, 1, 1}, {1, 1, 0, 1, rows, rows}};
  audit::Direction direction = audit::Direction::kForward;
};

// A thread for each element, for results that would leave most of a tile empty.
template <typename Factor, typename Result>
struct ByElements {
  ZOOPARITY_KERNEL void operator()(int thread) const {
    const int column = thread % of.columns, batch = thread / of.columns % of.batches,
              row = thread / of.columns / of.batches;
    double sum = 0, squares = 0;
    of.windows.ForEachLinked(of.direction, row, [&](int line, int tap) {
      const Factor* const lefts = of.Lefts(batch) + line * of.left.line_stride;
      const Factor* const rights = of.Rights(batch, tap) + column * of.right.line_stride;
      for (int k = 0; k < of.depth; ++k) {
        const double term = static_cast<double>(lefts[k * of.left.depth_stride]) *
                            rights[k * of.right.depth_stride];
        sum += term;
        squares += term * term;
      }
    });
    of.Store(batch, row, column, sum, squares);
  }

  Multiplication<Factor, Result> of;
};

// A block works out a square tile of the result, and each of its four warps a quarter of that. The
// factors pass through shared memory, a slab of the depth at a time.
namespace tiles {

inline constexpr int kSide = 64, kSlab = 16, kWarp = 32;
// What a thread loads of one side's slab.
inline constexpr int kLoads = kSide * kSlab / kBlockLanes;
// A gap after each line or level keeps the threads of a warp in different banks.
inline constexpr int kGap = 4, kSlabRoom = kSide * (kSlab + kGap);

// One side's slab, in the order in which the factors lie in memory.
struct Slab {
  ZOOPARITY_KERNEL int Line(int lane, int i) const {
    return is_by_lines ? lane / kSlab + i * (kBlockLanes / kSlab) : lane % kSide;
  }
  ZOOPARITY_KERNEL int Level(int lane, int i) const {
    return is_by_lines ? lane % kSlab : lane / kSide + i * (kBlockLanes / kSide);
  }
  ZOOPARITY_KERNEL double& operator()(int line, int level) const {
    return values[line * (is_by_lines ? kSlab + kGap : 1) +
                  level * (is_by_lines ? 1 : kSide + kGap)];
  }

  // From the level `first` on. What lies beyond the depth, or on no line, is zero.
  template <typename Factor>
  ZOOPARITY_KERNEL void Load(const Factor* factors, int first, int lane, Factor* loaded) const {
    for (int i = 0; i < kLoads; ++i) {
      const int offset = offsets[Line(lane, i)], k = first + Level(lane, i);
      loaded[i] = offset >= 0 && k < depth ? factors[offset + k * depth_stride] : 0;
    }
  }
  template <typename Factor>
  ZOOPARITY_KERNEL void Fill(int lane, const Factor* loaded) const {
    for (int i = 0; i < kLoads; ++i) (*this)(Line(lane, i), Level(lane, i)) = loaded[i];
  }

  double* values;
  // Of each line of the tile; negative if there is no such line.
  int* offsets;
  int depth, depth_stride;
  bool is_by_lines = depth_stride == 1;
};

// A thread's elements of the tile. They lie as the instruction mma.m16n8k4 has them.
template <bool kHasSquares>
struct Fragment {
  static constexpr int kRows = 4, kColumns = 8, kLevels = 4;

  ZOOPARITY_KERNEL static int Row(int lane, int i) {
    return lane / kWarp / 2 * kWarp + lane % kWarp / 4 + 8 * i;
  }
  ZOOPARITY_KERNEL static int Column(int lane, int j) {
    return lane / kWarp % 2 * kWarp + lane % 4 * 2 + j / 2 * 8 + j % 2;
  }

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  // The tensor cores of these GPUs compute in fp64, and round as its fused multiply-add does.
  __device__ static void AddProducts(const double* a, const double* b,
                                     double (&to)[kRows][kColumns]) {
    for (int i = 0; i < kRows; i += 2) {
      for (int j = 0; j < kColumns; j += 2) {
        asm("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
            "{%0, %1, %2, %3};"
            : "+d"(to[i][j]), "+d"(to[i][j + 1]), "+d"(to[i + 1][j]), "+d"(to[i + 1][j + 1])
            : "d"(a[i]), "d"(a[i + 1]), "d"(b[j / 2]));
      }
    }
  }

  // Adds the terms of kLevels levels.
  __device__ void Add(const Slab& left, const Slab& right, int first, int lane) {
    const int level = first + lane % 4, column = lane / kWarp % 2 * kWarp + lane % kWarp / 4;
    double a[kRows], b[kColumns / 2];
    for (int i = 0; i < kRows; ++i) a[i] = left(Row(lane, i), level);
    for (int j = 0; j < kColumns / 2; ++j) b[j] = right(column + 8 * j, level);
    AddProducts(a, b, sums);
    if constexpr (kHasSquares) {
      for (double& factor : a) factor *= factor;
      for (double& factor : b) factor *= factor;
      AddProducts(a, b, squares);
    }
  }
#else
  // Adds the terms of kLevels levels.
  ZOOPARITY_KERNEL void Add(const Slab& left, const Slab& right, int first, int lane) {
    for (int level = first; level < first + kLevels; ++level) {
      for (int i = 0; i < kRows; ++i) {
        for (int j = 0; j < kColumns; ++j) {
          const double a = left(Row(lane, i), level), b = right(Column(lane, j), level);
          sums[i][j] += a * b;
          if constexpr (kHasSquares) squares[i][j] += (a * a) * (b * b);
        }
      }
    }
  }
#endif

  double sums[kRows][kColumns], squares[kRows][kColumns];
};

template <typename Factor, typename Result>
struct Kernel {
  using Sums = Fragment<Multiplication<Factor, Result>::kHasSquares>;

  struct Registers {
    Sums sums;
    Factor left[kLoads], right[kLoads];
  };

  // The next slab is loaded before the present one is multiplied, so that the arithmetic hides the
  // wait for memory.
  ZOOPARITY_KERNEL void AddTap(const Slab& left, const Slab& right, const Factor* lefts,
                               const Factor* rights, PerLane<Registers>& registers) const {
    const auto load = [&](int first, int lane) {
      left.Load(lefts, first, lane, registers[lane].left);
      right.Load(rights, first, lane, registers[lane].right);
    };
    EachLane([&](int lane) { load(0, lane); });
    for (int first = 0; first < of.depth; first += kSlab) {
      EachLane([&](int lane) {
        left.Fill(lane, registers[lane].left);
        right.Fill(lane, registers[lane].right);
      });
      EachLane([&](int lane) {
        load(first + kSlab, lane);
        for (int level = 0; level < kSlab; level += Sums::kLevels) {
          if (first + level < of.depth) registers[lane].sums.Add(left, right, level, lane);
        }
      });
    }
  }

  ZOOPARITY_KERNEL void operator()(int block) const {
    const int across = PiecesOf(of.columns, kSide), down = PiecesOf(of.rows, kSide),
              first_column = block % across * kSide, first_row = block / across % down * kSide,
              batch = block / across / down;
    double* const values = SharedArray<double, 2 * kSlabRoom>();
    int* const offsets = SharedArray<int, 2 * kSide>();
    const Slab left{values, offsets, of.depth, of.left.depth_stride},
        right{values + kSlabRoom, offsets + kSide, of.depth, of.right.depth_stride};
    PerLane<Registers> registers;
    for (int tap = 0; tap < of.windows.taps(); ++tap) {
      EachLane([&](int lane) {
        if (lane >= kSide) return;
        const int row = first_row + lane, column = first_column + lane,
                  line = row < of.rows ? of.windows.Linked(of.direction, row, tap) : -1;
        left.offsets[lane] = line < 0 ? -1 : line * of.left.line_stride;
        right.offsets[lane] = column < of.columns ? column * of.right.line_stride : -1;
      });
      AddTap(left, right, of.Lefts(batch), of.Rights(batch, tap), registers);
    }
    EachLane([&](int lane) {
      const Sums& sums = registers[lane].sums;
      for (int i = 0; i < Sums::kRows; ++i) {
        for (int j = 0; j < Sums::kColumns; ++j) {
          const int row = first_row + Sums::Row(lane, i),
                    column = first_column + Sums::Column(lane, j);
          if (row < of.rows && column < of.columns)
            of.Store(batch, row, column, sums.sums[i][j], sums.squares[i][j]);
        }
      }
    });
  }

  Multiplication<Factor, Result> of;
};

}  // namespace tiles

template <typename Factor, typename Result>
void Run(Chain& chain, const Multiplication<Factor, Result>& of) {
  constexpr int kSide = tiles::kSide;
  if (8 * std::min(of.rows, +kSide) * std::min(of.columns, +kSide) < kSide * kSide) {
    chain.ForEach(int64_t{of.batches} * of.rows * of.columns, ByElements<Factor, Result>{of});
    return;
  }
  // The sums of squares take too many registers for a third block.
  constexpr int kBlocks = Multiplication<Factor, Result>::kHasSquares ? 2 : 3;
  ForEachBlock<kBlocks>(
      chain, int64_t{of.batches} * PiecesOf(of.rows, kSide) * PiecesOf(of.columns, kSide),
      tiles::Kernel<Factor, Result>{of});
}

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_MULTIPLICATION_H_
