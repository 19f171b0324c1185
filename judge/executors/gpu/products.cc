#include "judge/executors/gpu/products.h"

#include <algorithm>
#include <cmath>

// Each thread keeps a small tile of the result in its registers, so that it loads few factors for
// many terms. The columns of a tile lie far apart, and neighbouring threads take neighbouring ones.

namespace zooparity::gpu_audit {
namespace {

using audit::FilterTerms;
using audit::Pair;

constexpr int kRows = 8, kColumns = 4;

// How the tiles cover one axis. A place beyond the end repeats the last one, and is not stored.
template <int kLength>
struct Tiling {
  explicit Tiling(int length) : length(length), tiles((length + kLength - 1) / kLength) {}

  ZOOPARITY_HOST_DEVICE int Together(int tile, int i) const {
    return std::min(tile * kLength + i, length - 1);
  }
  ZOOPARITY_HOST_DEVICE int Apart(int tile, int i) const {
    return std::min(tile + i * tiles, length - 1);
  }
  ZOOPARITY_HOST_DEVICE bool HasTogether(int tile, int i) const {
    return tile * kLength + i < length;
  }
  ZOOPARITY_HOST_DEVICE bool HasApart(int tile, int i) const { return tile + i * tiles < length; }

  int length, tiles;
};

// The factors on one side of a batch of products. A line gives a row or a column of each result.
struct Lines {
  const float* values;
  int batch_stride, line_stride, depth_stride;
};

// One factor for each row and each column of a tile. Those of the next term are loaded before the
// present ones are multiplied, so that the arithmetic hides the wait for memory.
template <typename Number>
struct Factors {
  Number of_rows[kRows], of_columns[kColumns];
};

// A batch of products whose sums go over the taps of windows, and over `depth` for each tap.
struct Multiplication {
  using Tile = Pair[kRows][kColumns];

  // A row whose offset is negative has only zeros.
  ZOOPARITY_HOST_DEVICE void AddTerms(const float* lefts, const float* rights,
                                      const Factors<int>& offsets, Tile& sums) const {
    const auto load = [&](int k) {
      Factors<float> factors{};
      for (int i = 0; i < kRows; ++i) {
        if (offsets.of_rows[i] >= 0)
          factors.of_rows[i] = lefts[offsets.of_rows[i] + k * left.depth_stride];
      }
      for (int j = 0; j < kColumns; ++j)
        factors.of_columns[j] = rights[offsets.of_columns[j] + k * right.depth_stride];
      return factors;
    };
    Factors<float> next = load(0);
    for (int k = 0; k < depth; ++k) {
      const Factors<float> factors = next;
      next = load(std::min(k + 1, depth - 1));
      for (int i = 0; i < kRows; ++i) {
        for (int j = 0; j < kColumns; ++j) {
          const double a = factors.of_rows[i], b = factors.of_columns[j];
          sums[i][j].first += a * b;
          sums[i][j].second += (a * a) * (b * b);
        }
      }
    }
  }

  ZOOPARITY_HOST_DEVICE void operator()(int thread) const {
    const int across = thread % columns.tiles, batch = thread / columns.tiles % batches,
              down = thread / columns.tiles / batches;
    Factors<int> offsets{};
    for (int j = 0; j < kColumns; ++j)
      offsets.of_columns[j] = columns.Apart(across, j) * right.line_stride;
    Tile sums = {};
    for (int tap = 0; tap < windows.taps(); ++tap) {
      for (int i = 0; i < kRows; ++i) {
        const int row = rows.Together(down, i),
                  line = is_forward ? windows.Under(row, tap) : windows.Over(row, tap);
        offsets.of_rows[i] = line < 0 ? -1 : line * left.line_stride;
      }
      AddTerms(left.values + int64_t{batch} * left.batch_stride,
               right.values + int64_t{batch} * right.batch_stride +
                   int64_t{tap} * depth * right.depth_stride,
               offsets, sums);
    }
    for (int i = 0; i < kRows; ++i) {
      Pair* const row = result + batch * batch_stride + rows.Together(down, i) * row_stride;
      for (int j = 0; j < kColumns; ++j) {
        if (rows.HasTogether(down, i) && columns.HasApart(across, j))
          row[columns.Apart(across, j)] = sums[i][j];
      }
    }
  }

  int64_t threads() const { return int64_t{rows.tiles} * batches * columns.tiles; }

  Lines left, right;
  int batches, depth;
  Tiling<kRows> rows;
  Tiling<kColumns> columns;
  // They lead from a row of the result to the lines of `left`.
  Windows windows;
  bool is_forward;
  Pair* result;
  int64_t batch_stride, row_stride;
};

// The gradient of filters, from each of some parts of the samples.
struct Correlation {
  static constexpr int kSide = 4;
  using Tile = double[kSide][kSide];

  // The channels of one thread, as offsets in a row of x and in a row of dy.
  struct Channels {
    int of_x[kSide], of_dy[kSide];
  };

  ZOOPARITY_HOST_DEVICE void AddPixel(int x_row, int y_row, const Channels& channels, Tile& sums,
                                      Tile& squares) const {
    Pair factors[kSide];
    for (int j = 0; j < kSide; ++j) {
      const double value = x.values[x_row * x.row_stride + channels.of_x[j]];
      factors[j] = {value, value * value};
    }
    for (int i = 0; i < kSide; ++i) {
      const double value = dy.values[y_row * dy.row_stride + channels.of_dy[i]],
                   square = value * value;
      for (int j = 0; j < kSide; ++j) {
        sums[i][j] += value * factors[j].first;
        squares[i][j] += square * factors[j].second;
      }
    }
  }

  ZOOPARITY_HOST_DEVICE void AddSample(int sample, int tap, const Channels& channels, Tile& sums,
                                       Tile& squares) const {
    const int tap_down = tap / windows.across.size, tap_across = tap % windows.across.size;
    for (int h = 0; h < dy.h; ++h) {
      const int x_h = windows.down.Under(h, tap_down);
      if (!windows.down.IsInside(x_h)) continue;
      for (int w = 0; w < dy.w; ++w) {
        const int x_w = windows.across.Under(w, tap_across);
        if (!windows.across.IsInside(x_w)) continue;
        AddPixel((sample * x.h + x_h) * x.w + x_w, (sample * dy.h + h) * dy.w + w, channels, sums,
                 squares);
      }
    }
  }

  ZOOPARITY_HOST_DEVICE void operator()(int thread) const {
    const int taps = windows.taps(), across = thread % inputs.tiles,
              group = thread / inputs.tiles % groups, rest = thread / inputs.tiles / groups,
              down = rest % outputs.tiles, tap = rest / outputs.tiles % taps,
              part = rest / outputs.tiles / taps;
    Channels channels{};
    for (int i = 0; i < kSide; ++i) {
      channels.of_x[i] = (group * inputs.length + inputs.Apart(across, i)) * x.channel_stride;
      channels.of_dy[i] = (group * outputs.length + outputs.Together(down, i)) * dy.channel_stride;
    }
    Tile totals = {}, squares = {}, drifts = {};
    for (int sample = part; sample < x.n; sample += parts) {
      Tile sums = {};
      AddSample(sample, tap, channels, sums, squares);
      for (int i = 0; i < kSide; ++i) {
        for (int j = 0; j < kSide; ++j) {
          totals[i][j] += sums[i][j];
          drifts[i][j] += std::abs(sums[i][j]);
        }
      }
    }
    for (int i = 0; i < kSide; ++i) {
      const int64_t filter =
          int64_t{part} * dy.c + int64_t{group} * outputs.length + outputs.Together(down, i);
      for (int j = 0; j < kSide; ++j) {
        if (!outputs.HasTogether(down, i) || !inputs.HasApart(across, j)) continue;
        result[(filter * inputs.length + inputs.Apart(across, j)) * taps + tap] = {
            totals[i][j], squares[i][j], drifts[i][j]};
      }
    }
  }

  Table x, dy;
  Windows windows;
  int groups;
  // The channels of one group.
  Tiling<kSide> inputs, outputs;
  int parts = 1;
  // By part, and then in row-major order.
  FilterTerms* result = nullptr;
};

struct PlainMultiplication {
  ZOOPARITY_HOST_DEVICE void operator()(int thread) const {
    const int across = thread % columns.tiles, down = thread / columns.tiles % rows.tiles;
    const int64_t batch = thread / columns.tiles / rows.tiles;
    const double *const lefts = left + batch * rows.length * depth, *const rights =
                                                                        right + batch * depth *
                                                                                    columns.length;
    const auto load = [&](int k) {
      Factors<double> factors{};
      for (int i = 0; i < kRows; ++i)
        factors.of_rows[i] = lefts[rows.Together(down, i) * row_stride + k * depth_stride];
      for (int j = 0; j < kColumns; ++j)
        factors.of_columns[j] = rights[k * columns.length + columns.Apart(across, j)];
      return factors;
    };
    double sums[kRows][kColumns] = {};
    Factors<double> next = load(0);
    for (int k = 0; k < depth; ++k) {
      const Factors<double> factors = next;
      next = load(std::min(k + 1, depth - 1));
      for (int i = 0; i < kRows; ++i) {
        for (int j = 0; j < kColumns; ++j) sums[i][j] += factors.of_rows[i] * factors.of_columns[j];
      }
    }
    for (int i = 0; i < kRows; ++i) {
      double* const row = product + (batch * rows.length + rows.Together(down, i)) * columns.length;
      for (int j = 0; j < kColumns; ++j) {
        if (!rows.HasTogether(down, i) || !columns.HasApart(across, j)) continue;
        double& element = row[columns.Apart(across, j)];
        element = adds ? element + sums[i][j] : sums[i][j];
      }
    }
  }

  const double *left, *right;
  Tiling<kRows> rows;
  Tiling<kColumns> columns;
  int depth;
  // Of `left`.
  int row_stride, depth_stride;
  double* product;
  bool adds;
};

// Of a batch of matrices, whose rows are the table's channels.
Lines LinesOf(const Table& batch, bool of_columns) {
  return {batch.values, batch.pixels() * batch.row_stride,
          of_columns ? batch.row_stride : batch.channel_stride,
          of_columns ? batch.channel_stride : batch.row_stride};
}

}  // namespace

// A table has the channels last, so it holds the transpose of a product.
ProductSums Products(Chain& chain, Table a, Table b, bool transpose_a, bool transpose_b) {
  const int channels = transpose_a ? a.h : a.c, pixels = transpose_b ? b.c : b.h;
  const int64_t size = int64_t{channels} * pixels;
  const Multiplication multiplication{LinesOf(b, !transpose_b),
                                      LinesOf(a, transpose_a),
                                      a.n,
                                      transpose_a ? a.c : a.h,
                                      Tiling<kRows>(pixels),
                                      Tiling<kColumns>(channels),
                                      {{1, 1, 0, 1, 1, 1}, {1, 1, 0, 1, pixels, pixels}},
                                      true,
                                      chain.Scratch<Pair>(a.n * size),
                                      size,
                                      channels};
  chain.ForEach(multiplication.threads(), multiplication);
  return {multiplication.result, pixels, channels};
}

ProductSums TermsOfImage(Chain& chain, Table source, Table filters, Windows windows,
                         audit::Direction direction, Table result) {
  const bool is_forward = direction == audit::Direction::kForward;
  const int groups = (is_forward ? source.c : result.c) / filters.c, depth = source.c / groups,
            channels = result.c, width = channels / groups, taps = windows.taps();
  // By tap, then by the source's channel in its group, and then by the result's channel.
  const auto* const weights = chain.Map<float>(filters.size(), [=] ZOOPARITY_KERNEL(int i) {
    const int c = i % channels, k = i / channels % depth, tap = i / channels / depth;
    return static_cast<float>(is_forward
                                  ? filters(c * taps + tap, k)
                                  : filters((c / width * depth + k) * taps + tap, c % width));
  });
  const Multiplication multiplication{
      {source.values, depth * source.channel_stride, source.row_stride, source.channel_stride},
      {weights, width, 1, channels},
      groups,
      depth,
      Tiling<kRows>(result.rows()),
      Tiling<kColumns>(width),
      windows,
      is_forward,
      chain.Scratch<Pair>(result.size()),
      width,
      channels};
  chain.ForEach(multiplication.threads(), multiplication);
  return {multiplication.result, result.pixels(), channels};
}

const FilterTerms* TermsOfFilters(Chain& chain, Table x, Table dy, int inputs, Windows windows) {
  constexpr int64_t kThreadsToKeepBusy = 1 << 16;
  using Side = Tiling<Correlation::kSide>;
  const int groups = x.c / inputs;
  Correlation correlation{x, dy, windows, groups, Side(inputs), Side(dy.c / groups)};
  const int64_t size = int64_t{dy.c} * inputs * windows.taps(),
                tiles = int64_t{correlation.inputs.tiles} * groups * correlation.outputs.tiles *
                        windows.taps();
  const int parts = correlation.parts =
      static_cast<int>(std::clamp<int64_t>(kThreadsToKeepBusy / tiles, 1, x.n));
  FilterTerms* const terms = correlation.result = chain.Scratch<FilterTerms>(parts * size);
  chain.ForEach(tiles * parts, correlation);
  chain.ForEach(parts > 1 ? size : 0, [=] ZOOPARITY_KERNEL(int i) {
    FilterTerms all = terms[i];
    for (int part = 1; part < parts; ++part) {
      const FilterTerms other = terms[part * size + i];
      all = {all.sum + other.sum, all.squares + other.squares, all.drift + other.drift};
    }
    terms[i] = all;
  });
  return terms;
}

void Multiply(Chain& chain, audit::Matrices left, bool is_left_transposed, audit::Matrices right,
              double* product, bool adds) {
  const auto stride = static_cast<int>(left.columns);
  const PlainMultiplication multiplication{
      left.values,
      right.values,
      Tiling<kRows>(static_cast<int>(is_left_transposed ? left.columns : left.rows)),
      Tiling<kColumns>(static_cast<int>(right.columns)),
      static_cast<int>(right.rows),
      is_left_transposed ? 1 : stride,
      is_left_transposed ? stride : 1,
      product,
      adds};
  chain.ForEach(left.count * multiplication.rows.tiles * multiplication.columns.tiles,
                multiplication);
}

}  // namespace zooparity::gpu_audit
