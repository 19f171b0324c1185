#include "judge/executors/gpu/products.h"

#include <algorithm>
#include <cmath>

#include "judge/executors/gpu/multiplication.h"

namespace zooparity::gpu_audit {
namespace {

using audit::FilterTerms;
using audit::Pair;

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

// The gradient of filters, from each of some parts of the samples. Each thread keeps a small tile
// of it in its registers, so that it loads few factors for many terms.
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

// Of a batch of matrices, whose rows are the table's channels.
Lines<float> LinesOf(const Table& batch, bool of_columns) {
  return {batch.values, batch.pixels() * batch.row_stride,
          of_columns ? batch.row_stride : batch.channel_stride,
          of_columns ? batch.channel_stride : batch.row_stride};
}

// For filters without groups. A sample's part is the product of its dy with the patches of x that
// lie under the windows, which is several times as quick as a Correlation.
const FilterTerms* TermsOfFiltersByProducts(Chain& chain, Table x, Table dy, Windows windows,
                                            int samples_at_once) {
  const int taps = windows.taps(), length = taps * x.c, pixels = dy.pixels(), size = dy.c * length;
  // A patch, and a filter in `parts`, is by tap and then by channel.
  auto* const patches = chain.Scratch<float>(int64_t{samples_at_once} * pixels * length);
  auto* const parts = chain.Scratch<Pair>(int64_t{samples_at_once} * size);
  auto* const terms = chain.Scratch<FilterTerms>(size);
  for (int first = 0; first < x.n; first += samples_at_once) {
    const int samples = std::min(samples_at_once, x.n - first);
    chain.ForEach(int64_t{samples} * pixels * length, [=] ZOOPARITY_KERNEL(int i) {
      const int row = windows.Under(first * pixels + i / length, i % length / x.c);
      patches[i] = row < 0 ? 0 : static_cast<float>(x(row, i % x.c));
    });
    Lines<float> of_dy = LinesOf(dy, /*of_columns=*/false);
    of_dy.values += int64_t{first} * of_dy.batch_stride;
    Run<float, Pair>(chain, {.left = of_dy,
                             .right = {patches, pixels * length, 1, length},
                             .batches = samples,
                             .rows = dy.c,
                             .columns = length,
                             .depth = pixels,
                             .result = parts,
                             .batch_stride = size,
                             .row_stride = length});
    chain.ForEach(size, [=] ZOOPARITY_KERNEL(int i) {
      const int place = (i / length * x.c + i % x.c) * taps + i % length / x.c;
      FilterTerms all = first == 0 ? FilterTerms{} : terms[place];
      for (int sample = 0; sample < samples; ++sample) {
        const auto [sum, squares] = parts[sample * size + i];
        all = {all.sum + sum, all.squares + squares, all.drift + std::abs(sum)};
      }
      terms[place] = all;
    });
  }
  return terms;
}

// As many as such products can take in so much scratch memory. 0 if their tiles would be too empty.
int SamplesAtOnce(const Table& x, const Table& dy, const Windows& windows, int64_t most_bytes) {
  constexpr int kShortestSide = 32;
  const int64_t length = int64_t{windows.taps()} * x.c,
                bytes =
                    length * (dy.pixels() * int64_t{sizeof(float)} + dy.c * int64_t{sizeof(Pair)});
  if (std::min<int64_t>({length, dy.c, dy.pixels()}) < kShortestSide) return 0;
  return static_cast<int>(std::min<int64_t>(most_bytes / bytes, x.n));
}

}  // namespace

// A table has the channels last, so it holds the transpose of a product.
ProductSums Products(Chain& chain, Table a, Table b, bool transpose_a, bool transpose_b) {
  const int channels = transpose_a ? a.h : a.c, pixels = transpose_b ? b.c : b.h;
  const int64_t size = int64_t{channels} * pixels;
  Pair* const sums = chain.Scratch<Pair>(a.n * size);
  Run<float, Pair>(chain, {.left = LinesOf(b, !transpose_b),
                           .right = LinesOf(a, transpose_a),
                           .batches = a.n,
                           .rows = pixels,
                           .columns = channels,
                           .depth = transpose_a ? a.c : a.h,
                           .result = sums,
                           .batch_stride = size,
                           .row_stride = channels});
  return {sums, pixels, channels};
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
  Pair* const sums = chain.Scratch<Pair>(result.size());
  Run<float, Pair>(chain, {.left = {source.values, depth * source.channel_stride, source.row_stride,
                                    source.channel_stride},
                           .right = {weights, width, 1, channels},
                           .batches = groups,
                           .rows = result.rows(),
                           .columns = width,
                           .depth = depth,
                           .result = sums,
                           .batch_stride = width,
                           .row_stride = channels,
                           .windows = windows,
                           .direction = direction});
  return {sums, result.pixels(), channels};
}

const FilterTerms* TermsOfFilters(Chain& chain, Table x, Table dy, int inputs, Windows windows) {
  constexpr int64_t kThreadsToKeepBusy = 1 << 16;
  using Side = Tiling<Correlation::kSide>;
  const int groups = x.c / inputs;
  if (const int samples = groups == 1 ? SamplesAtOnce(x, dy, windows, chain.BytesAtOnce() / 4) : 0;
      samples > 0)
    return TermsOfFiltersByProducts(chain, x, dy, windows, samples);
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
  const auto stride = static_cast<int>(left.columns), depth = static_cast<int>(right.rows),
             rows = is_left_transposed ? stride : static_cast<int>(left.rows),
             columns = static_cast<int>(right.columns);
  Run<double, double>(chain, {.left = {left.values, rows * depth, is_left_transposed ? 1 : stride,
                                       is_left_transposed ? stride : 1},
                              .right = {right.values, depth * columns, 1, columns},
                              .batches = static_cast<int>(left.count),
                              .rows = rows,
                              .columns = columns,
                              .depth = depth,
                              .result = product,
                              .batch_stride = int64_t{rows} * columns,
                              .row_stride = columns,
                              .adds = adds});
}

}  // namespace zooparity::gpu_audit
