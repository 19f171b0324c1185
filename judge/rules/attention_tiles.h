#ifndef ZOOPARITY_JUDGE_RULES_ATTENTION_TILES_H_
#define ZOOPARITY_JUDGE_RULES_ATTENTION_TILES_H_

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/program/formats.h"
#include "judge/rules/bounded_products.h"

// The scores of an attention grow with the square of its length, so its rules work on a tile of
// them at a time. Heads are counted across all samples.

namespace zooparity::audit::attention {

// Some queries of some heads. Its lines are those queries, head after head.
struct Tile {
  ZOOPARITY_HOST_DEVICE int64_t lines() const { return heads * queries; }
  ZOOPARITY_HOST_DEVICE int64_t HeadOf(int64_t line) const { return first_head + line / queries; }
  ZOOPARITY_HOST_DEVICE int64_t QueryOf(int64_t line) const { return first_query + line % queries; }

  int64_t first_head, heads, first_query, queries;
};

struct Lengths {
  template <typename Operand>
  explicit Lengths(const EvidenceOn<Operand>& evidence)
      : heads(evidence.inputs[0].shape().n * evidence.inputs[0].shape().c),
        queries(evidence.inputs[0].shape().h),
        features(evidence.inputs[0].shape().w),
        keys(evidence.inputs[2].shape().h),
        width(evidence.inputs[2].shape().w) {}

  // In order. The first is the largest, and none reaches across a multiple of `run` queries.
  std::vector<Tile> Tiles(int64_t elements_at_once, int64_t run) const {
    const int64_t longest = std::max({keys, features, width}),
                  lines = std::max<int64_t>(elements_at_once / longest, 1),
                  together = std::max<int64_t>(lines / std::max({run, features, width}), 1);
    std::vector<Tile> tiles;
    for (int64_t head = 0; head < heads; head += together) {
      for (int64_t query = 0; query < queries; query += tiles.back().queries)
        tiles.push_back(
            {head, std::min(together, heads - head), query, std::min(lines, run - query % run)});
    }
    return tiles;
  }
  // All keys of the tile's heads, in place of its queries.
  Tile KeysOf(const Tile& tile) const { return {tile.first_head, tile.heads, 0, keys}; }

  int64_t heads, queries, features, keys;
  // Of a value.
  int64_t width;
};

// An operand with heads for its channels. It is repeated along its axes of length 1.
template <typename Reader>
struct ByHead {
  ZOOPARITY_HOST_DEVICE double operator()(int64_t head, int64_t row, int64_t column) const {
    return elements.At(n == 1 ? 0 : head / heads, c == 1 ? 0 : head % heads,
                       (h == 1 ? 0 : row) * w + (w == 1 ? 0 : column));
  }

  Reader elements;
  // In one sample.
  int64_t heads;
  int64_t n, c, h, w;
};

template <typename E>
auto ByHeadOf(E& e, const EvidenceFor<E>& evidence, const typename E::Operand& operand) {
  const Nchw& own = operand.shape();
  return ByHead<decltype(e.Elements(operand))>{
      e.Elements(operand), evidence.inputs[0].shape().c, own.n, own.c, own.h, own.w};
}

// Copies the tile's lines of an operand, as a factor.
template <typename E, typename Reader>
void Load(E& e, ByHead<Reader> operand, Tile tile, bool transposes, BoundedMatrices to) {
  e.ForEachIn(tile.lines(), operand.w, [=] ZOOPARITY_KERNEL(int64_t line, int64_t column) {
    const int64_t head = line / tile.queries, row = line % tile.queries;
    to.SetFactor(
        transposes ? (head * operand.w + column) * tile.queries + row : line * operand.w + column,
        operand(tile.first_head + head, tile.first_query + row, column));
  });
}

// What an attention does to single elements of its S x S matrices.
template <typename Reader>
struct ByElement {
  // A huge finite number may mask a line whole, so that adding it leaves no digit of any score.
  // This gives the mask's largest value for such a line, and 0 for any other.
  ZOOPARITY_HOST_DEVICE double AbsorbingLevel(const double* products, int64_t keys,
                                              const Tile& tile, int64_t line) const {
    constexpr double kHighestLevel = -1e6;
    double level = -INFINITY, largest = 0;
    for (int64_t key = 0; has_mask && key < keys && level < kHighestLevel; ++key) {
      level = Larger(level, mask(tile.HeadOf(line), tile.QueryOf(line), key));
      largest = Larger(largest, std::abs(scale * products[key]));
    }
    const bool absorbs = level < kHighestLevel && 4 * largest < -level * rounding.unit;
    return absorbs && level > -INFINITY ? level : 0;
  }

  // Less the line's AbsorbingLevel.
  ZOOPARITY_HOST_DEVICE BoundedValue Score(BoundedValue product, double level, const Tile& tile,
                                           int64_t line, int64_t key) const {
    const double scaled = product.exact * scale,
                 added = has_mask ? mask(tile.HeadOf(line), tile.QueryOf(line), key) : 0;
    if (level < 0) return {added - level, added == level ? 0 : -4 * rounding.unit * added};
    return {scaled + added, std::abs(scale) * product.bound + 2 * rounding.unit * std::abs(scaled)};
  }

  // exp(score - log_sum).
  ZOOPARITY_HOST_DEVICE BoundedValue Weight(BoundedValue score, double log_sum) const {
    // A weight that is off by this power of e leaves no digit of any result.
    constexpr double kLargestError = 60;
    if (score.exact == -INFINITY || log_sum == INFINITY) return {0, 0};
    const double error =
                     score.bound +
                     rounding.unit * (kExpUnits + 2 * (std::abs(score.exact) + std::abs(log_sum))),
                 power = score.exact - log_sum, exact = std::exp(power);
    if (error < 0.01) return {exact, 1.01 * error * exact + rounding.tiny};
    // Among huge scores, rounding may give all the weight to one that should have none.
    return {exact, std::exp(Smaller(power + error, Larger(power, 0) + kLargestError)) - exact +
                       rounding.tiny};
  }

  // A kernel may hold the factors in the format of its operands.
  ZOOPARITY_HOST_DEVICE BoundedValue AfterDropout(BoundedValue value, const Tile& tile,
                                                  int64_t line, int64_t key) const {
    if (!has_dropout) return value;
    const double factor = dropout(tile.HeadOf(line), tile.QueryOf(line), key),
                 exact = value.exact * factor;
    return {exact, std::abs(factor) * value.bound +
                       (4 * rounding.unit + rounding.narrow_unit) * std::abs(exact)};
  }

  double scale;
  Rounding rounding;
  bool has_mask, has_dropout;
  ByHead<Reader> mask, dropout;
};

template <typename E>
auto ByElementOf(E& e, const EvidenceFor<E>& evidence) {
  const auto operand = [&](Role role) {
    return ByHeadOf(e, evidence, evidence[evidence.HasInput(role) ? role : Role::kQuery]);
  };
  return ByElement<decltype(e.Elements(evidence.inputs[0]))>{
      evidence.attributes().coefficients(0), evidence.rounding,    evidence.HasInput(Role::kMask),
      evidence.HasInput(Role::kDropout),     operand(Role::kMask), operand(Role::kDropout)};
}

// A kernel for 16 bits rounds the probabilities, and the scores' gradient, before it multiplies
// them.
template <typename Operand>
Summation OfRounded(int64_t terms, const EvidenceOn<Operand>& evidence) {
  return {terms, evidence.rounding,
          std::ldexp(1, FormatOf(evidence.outputs[0].type()).least_exponent)};
}

// Makes the tile's finished sums the expected values of a result, whose heads have so many rows.
template <typename E>
void Finish(E& e, BoundedMatrices sums, Summation summation, Tile tile, int64_t rows,
            int64_t columns, BoundedValue* expected) {
  e.ForEachIn(tile.lines(), columns, [=] ZOOPARITY_KERNEL(int64_t line, int64_t column) {
    expected[(tile.HeadOf(line) * rows + tile.QueryOf(line)) * columns + column] =
        summation.Result(sums, line * columns + column);
  });
}

// Where heads of queries share their keys and values, a kernel for 16 bits stores each head's part
// of those gradients, and then adds the parts up. Call this at the end of each part. `before` keeps
// the sums as they were at the end of the last one.
template <typename E>
void RoundPart(E& e, BoundedMatrices sums, double* before, int64_t count, bool is_first,
               double unit) {
  e.ForEach(count, [=] ZOOPARITY_KERNEL(int64_t i) {
    sums.bounds[i] += unit * std::abs(sums.values[i] - (is_first ? 0 : before[i]));
    before[i] = sums.values[i];
  });
}

template <typename E>
void ExpectArray(E& e, int output, const BoundedValue* expected) {
  e.ExpectAt(output, kWorstCase,
             [=] ZOOPARITY_KERNEL(Coordinates at) { return expected[at.index]; });
}

}  // namespace zooparity::audit::attention

#endif  // ZOOPARITY_JUDGE_RULES_ATTENTION_TILES_H_
