#include "core/program/axis_map.h"

#include <algorithm>
#include <cmath>

namespace zooparity {
namespace {

int64_t Modulo(int64_t value, int64_t period) { return (value % period + period) % period; }

int64_t SourceOf(int64_t position, int64_t length, Border border) {
  if (position >= 0 && position < length) return position;
  switch (border) {
    case Border::kEdge:
      return std::clamp<int64_t>(position, 0, length - 1);
    case Border::kReflect:
      return length == 1 ? 0 : length - 1 - std::abs(Modulo(position, 2 * length - 2) - length + 1);
    case Border::kWrap:
      return Modulo(position, length);
    case Border::kZero:
      break;
  }
  return kNoSource;
}

}  // namespace

AxisTable ToTable(const AxisMap& map) {
  AxisTable table;
  for (const std::vector<Tap>& taps : map) {
    for (const Tap& tap : taps) {
      table.add_sources(static_cast<int32_t>(tap.source));
      table.add_weights(tap.weight);
    }
    table.add_ends(table.sources_size());
  }
  return table;
}

AxisMap ToMap(const AxisTable& table) {
  AxisMap map(table.ends_size());
  for (int position = 0, tap = 0; position < table.ends_size(); ++position) {
    for (; tap < table.ends(position); ++tap)
      map[position].push_back({table.sources(tap), table.weights(tap)});
  }
  return map;
}

AxisMap Transposed(const AxisMap& map, int64_t input_length) {
  AxisMap transposed(input_length);
  for (int64_t position = 0; position < std::ssize(map); ++position) {
    for (const Tap& tap : map[position]) transposed[tap.source].push_back({position, tap.weight});
  }
  return transposed;
}

AxisMap Picking(const Picks& picks) {
  AxisMap map(picks.size());
  for (size_t position = 0; position < picks.size(); ++position) {
    if (picks[position] != kNoSource) map[position] = {{picks[position], 1}};
  }
  return map;
}

Picks Padding(int64_t length, int64_t before, int64_t after, Border border) {
  Picks picks(before + length + after);
  for (int64_t i = 0; i < std::ssize(picks); ++i) picks[i] = SourceOf(i - before, length, border);
  return picks;
}

std::vector<Tap> Interpolating(double position, int64_t length) {
  position = std::clamp(position, 0.0, static_cast<double>(length - 1));
  const auto left = static_cast<int64_t>(position);
  const double share = position - std::floor(position);
  if (share == 0) return {{left, 1}};
  return {{left, 1 - share}, {left + 1, share}};
}

bool IsUnweighted(const Operation& operation) {
  return std::ranges::all_of(operation.attributes().axis_tables(), [](const AxisTable& table) {
    return std::ranges::count(table.weights(), 1.0) == table.weights_size();
  });
}

Resampler::Resampler(const Operation& operation, const Nchw& output) : output_(output) {
  const auto& tables = operation.attributes().axis_tables();
  const std::array<int64_t, 4> lengths = {output.n, output.c, output.h, output.w};
  for (int axis = 0; axis < std::ssize(maps_); ++axis) {
    if (axis < tables.size()) maps_[axis] = ToMap(tables[axis]);
    if (maps_[axis].empty()) maps_[axis] = Picking(Padding(lengths[axis], 0, 0, Border::kZero));
  }
}

}  // namespace zooparity
