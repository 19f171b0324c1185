#include "backends/audit/storage.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/recording/half.h"

namespace zooparity::audit {

double RoundingRoom(DataType type, double value, double towards) {
  if (!Has16Bits(type) || !std::isfinite(value)) return 0;
  const HalfFormat format = HalfFormat::Of(type);
  // Below a power of two the steps are half as long.
  const bool is_inward = (towards - value) * value < 0;
  return format.StepAt(is_inward ? value * (1 - format.unit()) : value) / 2;
}

Expectation AllowingForStorage(const Recorded& recorded, Expectation expected) {
  expected.MakeWhole(recorded);
  if (!Has16Bits(recorded.type())) return expected;
  const Values& values = recorded.values();
  for (size_t i = 0; i < values.size(); ++i) {
    if (!std::isfinite(values[i])) continue;
    const double room = RoundingRoom(recorded.type(), values[i], expected.exact[i]);
    const double error = expected.exact[i] - values[i];
    expected.exact[i] = values[i] + (error - std::clamp(error, -room, room));
  }
  return expected;
}

Assessment AssessStored(const Recorded& recorded, Expectation expected, const Rounding& rounding) {
  const HalfFormat format = HalfFormat::Of(recorded.type());
  expected.MakeWhole(recorded);
  Values values = recorded.values();
  Expectation allowed = AllowingForStorage(recorded, expected);

  bool has_overflowed = false;
  double errors = 0, squares = 0, largest = 0;
  for (size_t i = 0; i < values.size(); ++i) {
    const double exact = expected.exact[i];
    const double reach = std::abs(exact) + expected.limits.element * expected.bound[i];
    if (std::isinf(values[i]) && values[i] * exact > 0 && reach > format.largest) {
      has_overflowed = true;
      values[i] = allowed.exact[i] = exact;
    }
    errors += (values[i] - exact) * (values[i] - exact);
    squares += exact * exact;
    largest = std::max(largest, std::abs(exact));
  }

  Assessment assessment = Assess({recorded.shape(), std::move(values)}, allowed, rounding);
  if (has_overflowed && !assessment.IsFault()) assessment.outcome = v1::AUDIT_OUTCOME_OVERFLOWED;
  assessment.worst_exact = expected.exact[assessment.worst];
  if (std::isnan(assessment.ratio)) return assessment;
  assessment.relative_error = Share(std::sqrt(errors), std::sqrt(squares));
  // A fault may be rounded away, and has to leave the room that its new value has.
  const double step = 2 * format.StepAt(largest);
  assessment.smallest_scale += step / largest;
  assessment.smallest_element += step / std::sqrt(squares / static_cast<double>(recorded.size()));
  return assessment;
}

}  // namespace zooparity::audit
