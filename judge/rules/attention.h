#ifndef ZOOPARITY_JUDGE_RULES_ATTENTION_H_
#define ZOOPARITY_JUDGE_RULES_ATTENTION_H_

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "judge/rules/attention_tiles.h"

// A fused kernel keeps neither its scores nor its probabilities, so each cannot be judged on its
// own. Their bounds are carried through to the results.

namespace zooparity::audit::attention {

// Turns the tile's products of queries and keys into the weights of the values. `log_sums` gets the
// logarithm of each line's sum, or NaN for a line that minus infinity masks whole, and `levels`
// gets its AbsorbingLevel. `rows` is room for a Pair for each line.
template <typename E, typename Reader>
void Softmax(E& e, ByElement<Reader> by_element, Tile tile, const Lengths& lengths,
             BoundedMatrices scores, Pair* rows, BoundedValue* log_sums, double* levels) {
  const Rounding rounding = by_element.rounding;
  const Summation of_features(lengths.features, rounding);
  const int64_t keys = lengths.keys;
  const double of_sum = ErrorOfTerms(keys, rounding);
  e.ForEach(tile.lines(), [=] ZOOPARITY_KERNEL(int64_t line) {
    levels[line] = by_element.AbsorbingLevel(scores.values + line * keys, keys, tile, line);
  });
  e.ForEachIn(tile.lines(), keys, [=] ZOOPARITY_KERNEL(int64_t line, int64_t key) {
    const int64_t i = line * keys + key;
    scores.Set(i, by_element.Score(of_features.Result(scores, i), levels[line], tile, line, key));
  });
  e.ReduceRows(
      Maximum{}, tile.lines(), keys,
      [=] ZOOPARITY_KERNEL(int64_t line, int64_t key) {
        return Maximum{scores.values[line * keys + key]};
      },
      [=] ZOOPARITY_KERNEL(int64_t line, Maximum largest) { rows[line].first = largest.value; });
  e.ReduceRows(
      Sum{}, tile.lines(), keys,
      [=] ZOOPARITY_KERNEL(int64_t line, int64_t key) {
        return Sum{std::exp(scores.values[line * keys + key] - rows[line].first)};
      },
      [=] ZOOPARITY_KERNEL(int64_t line, Sum sum) {
        const double largest = rows[line].first;
        // A line that is masked whole attends to nothing.
        rows[line].first = largest == -INFINITY ? 0 : largest + std::log(sum.value);
        log_sums[line].exact = largest == -INFINITY ? NAN : levels[line] + rows[line].first;
      });
  e.ForEachIn(tile.lines(), keys, [=] ZOOPARITY_KERNEL(int64_t line, int64_t key) {
    const int64_t i = line * keys + key;
    scores.Set(i, by_element.Weight(scores[i], rows[line].first));
  });
  e.ReduceRows(
      Sum{}, tile.lines(), keys,
      [=] ZOOPARITY_KERNEL(int64_t line, int64_t key) {
        return Sum{scores.bounds[line * keys + key]};
      },
      [=] ZOOPARITY_KERNEL(int64_t line, Sum bounds) {
        const double shared = rows[line].second = of_sum + bounds.value;
        // A kernel for 16 bits needs its exponentials no more exactly than that, and may
        // approximate them.
        log_sums[line].bound = shared +
                               4 * rounding.unit * std::abs(levels[line] + rows[line].first) +
                               rounding.narrow_unit;
      });
  e.ForEachIn(tile.lines(), keys, [=] ZOOPARITY_KERNEL(int64_t line, int64_t key) {
    const int64_t i = line * keys + key;
    const BoundedValue weight{scores.values[i],
                              scores.bounds[i] + scores.values[i] * rows[line].second};
    scores.Set(i, by_element.AfterDropout(weight, tile, line, key));
  });
}

// A line with an AbsorbingLevel may attend to nothing, since a kernel that takes its exponentials
// in base 2 overflows or underflows on such a mask.
template <typename E>
void ExpectResults(E& e, const EvidenceFor<E>& evidence, const BoundedValue* y,
                   const BoundedValue* log_sums, const double* levels) {
  const auto own_y = e.Elements(evidence.outputs[0]);
  const int64_t width = Lengths(evidence).width;
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const bool may_be_zero = levels[at.index / width] < 0;
    return may_be_zero && own_y[at.index] == 0 ? BoundedValue{0, 0} : y[at.index];
  });
  if (evidence.outputs.size() == 1) return;
  const auto own = e.Elements(evidence.outputs[1]);
  e.ExpectAt(1, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const bool is_empty = std::isnan(log_sums[at.index].exact) ||
                          (levels[at.index] < 0 && own_y[at.index * width] == 0);
    return is_empty ? BoundedValue{own[at.index], 0} : log_sums[at.index];
  });
}

template <typename E>
void Forward(E& e, const EvidenceFor<E>& evidence) {
  const Lengths lengths(evidence);
  const auto [heads, queries, features, keys, width] = lengths;
  const std::vector<Tile> tiles = lengths.Tiles(E::kElementsAtOnce, queries);
  const int64_t lines = tiles[0].lines(), all_keys = tiles[0].heads * keys;
  const bool is_narrow = evidence.rounding.narrow_unit > 0;
  const auto query = BoundedMatrices::Of(e, lines * features, false),
             key = BoundedMatrices::Of(e, all_keys * features, false),
             value = BoundedMatrices::Of(e, all_keys * width, is_narrow),
             scores = BoundedMatrices::Of(e, lines * keys, false),
             sums = BoundedMatrices::Of(e, lines * width, is_narrow);
  auto* const spare = Allocate<double>(e, lines * std::max(keys, features));
  auto* const rows = Allocate<Pair>(e, lines);
  auto* const y = Allocate<BoundedValue>(e, heads * queries * width);
  auto* const log_sums = Allocate<BoundedValue>(e, heads * queries);
  auto* const levels = Allocate<double>(e, heads * queries);
  const auto by_element = ByElementOf(e, evidence);
  const auto input = [&](Role role) { return ByHeadOf(e, evidence, evidence[role]); };
  const auto q = input(Role::kQuery), k = input(Role::kKey), v = input(Role::kValue);
  const Summation of_features(features, evidence.rounding), of_keys = OfRounded(keys, evidence);
  for (const Tile& tile : tiles) {
    Load(e, q, tile, false, query);
    if (tile.first_query == 0) {
      Load(e, k, lengths.KeysOf(tile), true, key);
      Load(e, v, lengths.KeysOf(tile), false, value);
    }
    MultiplyBounded(e, query.AsExact(), key, {tile.heads, tile.queries, features, keys},
                    of_features, spare, scores);
    const int64_t first_line = tile.first_head * queries + tile.first_query;
    Softmax(e, by_element, tile, lengths, scores, rows, log_sums + first_line, levels + first_line);
    MultiplyBounded(e, scores, value, {tile.heads, tile.queries, keys, width}, of_keys, spare,
                    sums);
    Finish(e, sums, of_keys, tile, queries, width, y);
  }
  ExpectResults(e, evidence, y, log_sums, levels);
}

// What the elements of one line have in common.
struct GradientRow {
  // The sum of the products of y and dy.
  BoundedValue offset;
  // The logarithm of the softmax's divisor, less the line's AbsorbingLevel.
  double log_sum, level;
};

// Turns the tile's products of queries and keys into the weights of the values, and those of dy and
// the values into the gradient of the scores. It starts from the side's own output and log-sums.
template <typename E, typename Reader>
void SoftmaxBackward(E& e, const EvidenceFor<E>& evidence, ByElement<Reader> by_element, Tile tile,
                     BoundedMatrices scores, BoundedMatrices gradients, GradientRow* rows) {
  const Lengths lengths(evidence);
  const Rounding rounding = evidence.rounding;
  const int64_t keys = lengths.keys, width = lengths.width;
  const Summation of_features(lengths.features, rounding), of_width(width, rounding);
  const ByHead<Reader> y = ByHeadOf(e, evidence, evidence[Role::kY]),
                       dy = ByHeadOf(e, evidence, evidence[Role::kDy]),
                       log_sums = ByHeadOf(e, evidence, evidence[Role::kLogSum]);
  e.ForEach(tile.lines(), [=] ZOOPARITY_KERNEL(int64_t line) {
    const int64_t head = tile.HeadOf(line), query = tile.QueryOf(line);
    double offset = 0, magnitude = 0;
    for (int64_t column = 0; column < width; ++column) {
      const double term = dy(head, query, column) * y(head, query, column);
      offset += term;
      magnitude += std::abs(term);
    }
    const double own = log_sums(head, query, 0);
    // The sum of a line that attends to nothing is zero, and so are all its weights.
    rows[line] = {{offset, of_width.share * magnitude}, own == -INFINITY ? INFINITY : own, 0};
    const double level = by_element.AbsorbingLevel(scores.values + line * keys, keys, tile, line);
    // The side's log-sum has lost the line's length to the mask, unless it attends to nothing.
    if (level == 0 || !(std::abs(rows[line].log_sum / level - 1) < 0.5)) return;
    double sum = 0;
    for (int64_t key = 0; key < keys; ++key)
      sum += std::exp(by_element.Score({}, level, tile, line, key).exact);
    rows[line] = {rows[line].offset, std::log(sum), level};
  });
  e.ForEachIn(tile.lines(), keys, [=] ZOOPARITY_KERNEL(int64_t line, int64_t key) {
    const int64_t i = line * keys + key;
    const BoundedValue offset = rows[line].offset,
                       score = by_element.Score(of_features.Result(scores, i), rows[line].level,
                                                tile, line, key),
                       weight = by_element.Weight(score, rows[line].log_sum),
                       dweight =
                           by_element.AfterDropout(of_width.Result(gradients, i), tile, line, key);
    const double excess = dweight.exact - offset.exact,
                 excess_bound = dweight.bound + offset.bound + 4 * rounding.unit * std::abs(excess);
    gradients.Set(
        i, {by_element.scale * weight.exact * excess,
            std::abs(by_element.scale) *
                (weight.bound * (std::abs(excess) + excess_bound) + weight.exact * excess_bound)});
    scores.Set(i, by_element.AfterDropout(weight, tile, line, key));
  });
}

template <typename E>
void Backward(E& e, const EvidenceFor<E>& evidence) {
  const Lengths lengths(evidence);
  const auto [heads, queries, features, keys, width] = lengths;
  const double unit = evidence.rounding.narrow_unit;
  const int64_t run = unit > 0 ? queries / GroupsOf(evidence.operation) : queries;
  const std::vector<Tile> tiles = lengths.Tiles(E::kElementsAtOnce, run);
  const int64_t lines = tiles[0].lines(), all_keys = tiles[0].heads * keys;
  const auto room = [&](int64_t size, bool may_have_squares) {
    return BoundedMatrices::Of(e, size, may_have_squares && unit > 0);
  };
  const auto query = room(lines * features, true), dy = room(lines * width, true),
             key = room(all_keys * features, true), turned_key = room(all_keys * features, false),
             turned_value = room(all_keys * width, false), scores = room(lines * keys, false),
             dscores = room(lines * keys, false), dquery = room(lines * features, true),
             dkey = room(all_keys * features, true), dvalue = room(all_keys * width, true);
  auto* const spare = Allocate<double>(e, lines * std::max({keys, features, width}));
  auto* const earlier = Allocate<double>(e, all_keys * (features + width));
  auto* const rows = Allocate<GradientRow>(e, lines);
  std::array<BoundedValue*, 3> expected{};
  for (int output = 0; output < 3; ++output)
    expected[output] = Allocate<BoundedValue>(e, evidence.outputs[output].size());
  const auto by_element = ByElementOf(e, evidence);
  const auto input = [&](Role role) { return ByHeadOf(e, evidence, evidence[role]); };
  const auto q = input(Role::kQuery), k = input(Role::kKey), v = input(Role::kValue),
             g = input(Role::kDy);
  const Summation of_features(features, evidence.rounding), of_width(width, evidence.rounding),
      of_keys = OfRounded(keys, evidence), of_queries = OfRounded(queries, evidence);
  for (const Tile& tile : tiles) {
    const bool adds = tile.first_query > 0;
    const int64_t count = tile.heads, height = tile.queries;
    Load(e, q, tile, false, query);
    Load(e, g, tile, false, dy);
    if (!adds) {
      Load(e, k, lengths.KeysOf(tile), false, key);
      Load(e, k, lengths.KeysOf(tile), true, turned_key);
      Load(e, v, lengths.KeysOf(tile), true, turned_value);
    }
    MultiplyBounded(e, query.AsExact(), turned_key, {count, height, features, keys}, of_features,
                    spare, scores);
    MultiplyBounded(e, dy.AsExact(), turned_value, {count, height, width, keys}, of_width, spare,
                    dscores);
    SoftmaxBackward(e, evidence, by_element, tile, scores, dscores, rows);
    MultiplyBounded(e, dscores, key, {count, height, keys, features}, of_keys, spare, dquery);
    Finish(e, dquery, of_keys, tile, queries, features, expected[0]);
    MultiplyBounded(e, dscores, query, {count, height, keys, features, true, adds}, of_queries,
                    spare, dkey);
    MultiplyBounded(e, scores, dy, {count, height, keys, width, true, adds}, of_queries, spare,
                    dvalue);
    const int64_t end = tile.first_query + height;
    if (run < queries && end % run == 0) {
      RoundPart(e, dkey, earlier, count * keys * features, end == run, unit);
      RoundPart(e, dvalue, earlier + all_keys * features, count * keys * width, end == run, unit);
    }
    if (end < queries) continue;
    Finish(e, dkey, of_queries, lengths.KeysOf(tile), keys, features, expected[1]);
    Finish(e, dvalue, of_queries, lengths.KeysOf(tile), keys, width, expected[2]);
  }
  for (int output = 0; output < 3; ++output) ExpectArray(e, output, expected[output]);
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[ATTENTION] = Rule<E>{Forward<E>}.TakingInfinities().WithNarrowIntermediates();
  rules[ATTENTION_BACKWARD] = Rule<E>{Backward<E>}.TakingInfinities().WithNarrowIntermediates();
}

}  // namespace zooparity::audit::attention

#endif  // ZOOPARITY_JUDGE_RULES_ATTENTION_H_
