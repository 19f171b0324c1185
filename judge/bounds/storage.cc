#include "judge/bounds/storage.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/program/formats.h"
#include "judge/bounds/room.h"

namespace zooparity::audit {
namespace {

bool IsExactInteger(double value) { return std::abs(value) < kLargestExactInteger; }

// `expected` is whole. Where rounding could carry a value across a whole number, either is right.
Expectation AsIntegers(const Recorded& recorded, Expectation expected) {
  for (int64_t i = 0; i < recorded.size(); ++i) {
    const double exact = expected.exact[i], room = expected.limits.element * expected.bound[i];
    const bool is_within =
        std::trunc(exact - room) <= recorded[i] && recorded[i] <= std::trunc(exact + room);
    const bool is_boolean = FormatOf(recorded.type()).kind == NumberFormat::Kind::kBoolean;
    const bool is_right = is_boolean ? std::abs(exact) <= room && room > 0 : is_within;
    expected.Set(i, {is_right ? recorded[i] : RoundedTo(recorded.type(), exact), 0});
  }
  expected.limits = kWorstCase;
  expected.independent_group = 0;
  return expected;
}

PlainErrors PlainErrorsOf(const Recorded& recorded, const Expectation::Fill& fill) {
  Lanes errors{}, exacts{}, largest{};
  Tile values;
  BoundedTile tile;
  recorded.ForEachPlace([&](const Place& place) {
    recorded.Load(place, values);
    fill(place, tile);
    ForEachElement(place, [&, lanes = place.lanes](int row, int lane) {
      const double given = tile.exact[row][lane], exact = lane < lanes ? given : 0,
                   error = values[row][lane] - exact;
      errors[lane] += error * error;
      exacts[lane] += exact * exact;
      largest[lane] = Larger(largest[lane], std::abs(exact));
    });
  });
  return {errors.Sum(), exacts.Sum(), largest.Max()};
}

// Nearly all results pass, and that can be seen a tile at a time, with no copy in fp64.
std::optional<Assessment> PassByTiles(const Recorded& recorded, const Expectation& expected,
                                      const Rounding& rounding) {
  if (expected.independent_group != 0) return std::nullopt;
  const Expectation::Fill fill = expected.Tiles(recorded.shape());
  const Room room(recorded.type());
  Expectation allowed(expected.output, expected.limits, [&](const Place& place, BoundedTile& tile) {
    Tile values;
    recorded.Load(place, values);
    fill(place, tile);
    ForEachElement(place, [&values, &tile, room](int row, int lane) {
      tile.exact[row][lane] = room.Allow(values[row][lane], tile.exact[row][lane]);
    });
  });
  allowed.copies = expected.copies;
  const Assessment assessment = AssessAsGiven(recorded, allowed, rounding);
  if (assessment.outcome != v1::AUDIT_OUTCOME_WITHIN_BOUND) return std::nullopt;
  return WithPlainErrors(assessment, recorded.type(), recorded.size(),
                         PlainErrorsOf(recorded, fill));
}

}  // namespace

Assessment WithPlainErrors(Assessment assessment, DataType type, int64_t size,
                           const PlainErrors& plain) {
  assessment.relative_error = Share(std::sqrt(plain.errors), std::sqrt(plain.exacts));
  // A fault may be rounded away, and has to leave the room that its new value has.
  const double step = 2 * FormatOf(type).StepAt(plain.largest_exact);
  assessment.smallest_scale += step / plain.largest_exact;
  assessment.smallest_element += step / std::sqrt(plain.exacts / static_cast<double>(size));
  return assessment;
}

Expectation AllowingForStorage(const Recorded& recorded, Expectation expected) {
  expected.MakeWhole(recorded);
  if (!FormatOf(recorded.type()).is_float()) return AsIntegers(recorded, std::move(expected));
  if (!IsNarrow(recorded.type())) return expected;
  const Room room(recorded.type());
  const Values& values = recorded.values();
  for (size_t i = 0; i < values.size(); ++i) {
    if (std::isfinite(values[i])) expected.exact[i] = room.Allow(values[i], expected.exact[i]);
  }
  return expected;
}

bool IsReadExactly(const Recorded& tensor) {
  const NumberFormat& format = FormatOf(tensor.type());
  return format.is_float() || IsExactInteger(format.largest) ||
         std::ranges::all_of(tensor.values(), IsExactInteger);
}

Assessment AssessIntegers(const Recorded& recorded, const Expectation& given,
                          const Rounding& rounding) {
  Expectation expected = given;
  expected.MakeWhole(recorded);
  const bool is_known = std::ranges::all_of(expected.exact, [&](double exact) {
    return IsExactInteger(exact) && IsExactInteger(RoundedTo(recorded.type(), exact));
  });
  if (!is_known) return {.output = given.output, .has_no_rule = true};
  return AssessAsGiven(recorded, AsIntegers(recorded, std::move(expected)), rounding);
}

Assessment AssessStored(const Recorded& recorded, const Expectation& given,
                        const Rounding& rounding) {
  if (std::optional<Assessment> passed = PassByTiles(recorded, given, rounding))
    return *std::move(passed);

  const NumberFormat& format = FormatOf(recorded.type());
  Expectation expected = given;
  expected.MakeWhole(recorded);
  Values values = recorded.values();
  Expectation allowed = AllowingForStorage(recorded, expected);

  bool has_overflowed = false;
  PlainErrors plain;
  for (size_t i = 0; i < values.size(); ++i) {
    const double exact = expected.exact[i];
    const double reach = std::abs(exact) + expected.limits.element * expected.bound[i];
    if (std::isinf(values[i]) && values[i] * exact > 0 && reach > format.largest) {
      has_overflowed = true;
      values[i] = allowed.exact[i] = exact;
    }
    plain.errors += (values[i] - exact) * (values[i] - exact);
    plain.exacts += exact * exact;
    plain.largest_exact = std::max(plain.largest_exact, std::abs(exact));
  }

  Assessment assessment = AssessAsGiven({recorded.shape(), std::move(values)}, allowed, rounding);
  if (has_overflowed && !assessment.IsFault()) assessment.outcome = v1::AUDIT_OUTCOME_OVERFLOWED;
  assessment.worst_exact = expected.exact[assessment.worst];
  return std::isnan(assessment.ratio)
             ? assessment
             : WithPlainErrors(assessment, recorded.type(), recorded.size(), plain);
}

}  // namespace zooparity::audit
