#ifndef ZOOPARITY_JUDGE_RULES_ELEMENTWISE_H_
#define ZOOPARITY_JUDGE_RULES_ELEMENTWISE_H_

#include <array>
#include <functional>
#include <utility>

#include "judge/bounds/elements.h"
#include "judge/bounds/expectation.h"

// Turns a function of single elements into one of tiles. Operands are repeated along their axes of
// length 1.

namespace zooparity::audit {

// Calls use(row, lane, function(the operands' elements there...)).
template <size_t kCount, typename Function, typename Use>
void MapTile(const Place& place, const std::array<Recorded, kCount>& operands,
             const Function& function, const Use& use) {
  std::array<Tile, kCount> tiles;
  std::array<int, kCount> row_masks;
  for (size_t i = 0; i < kCount; ++i) {
    Place wanted = place;
    if (operands[i].has_one_row()) wanted.rows = 1;
    operands[i].Load(wanted, tiles[i]);
    row_masks[i] = operands[i].has_one_row() ? 0 : ~0;
  }
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    ForEachElement(place, [&tiles, row_masks, function, use](int row, int lane) {
      use(row, lane, function(tiles[kIndex][row & row_masks[kIndex]][lane]...));
    });
  }
  (std::make_index_sequence<kCount>());
}

// Expects each element of an output to be function(the operands' elements there...).
template <typename Function, typename... Operands>
Expectation Elementwise(const Evidence& evidence, int output, Limits limits, Function function,
                        const Operands&... operands) {
  const Nchw& shape = evidence.outputs[output].shape();
  return {output, limits,
          [function, all = std::array{operands.BroadcastTo(shape)...}](const Place& place,
                                                                       BoundedTile& tile) {
            MapTile(place, all, function,
                    [&tile](int row, int lane, BoundedValue value) { tile.Set(row, lane, value); });
          }};
}

// An operand with one value for each channel.
inline Recorded ByChannel(Values values) {
  const Nchw shape({1, std::ssize(values)});
  return {shape, std::move(values)};
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_ELEMENTWISE_H_
