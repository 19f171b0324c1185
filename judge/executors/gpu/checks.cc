#include "judge/executors/gpu/checks.h"

namespace zooparity::gpu_audit {

Check CheckFilters(Chain chain, Table recorded, const Allowance& allowance,
                   const BoundedValue* expected, const audit::ChannelSurvey* dy,
                   bool are_independent) {
  Check check = CheckByCoordinates(
      chain, 0, recorded, audit::kWeightGradient, allowance, Lookahead(recorded, nullptr),
      [=] ZOOPARITY_KERNEL(audit::Coordinates at) { return expected[at.index]; });
  check.dy = chain.Publish(dy, recorded.n);
  if (!are_independent || allowance.sums.applies()) return check;

  const int length = recorded.c * recorded.pixels();
  const audit::Room room = allowance.room;
  const Parts<Gain> filters = OverSpans<Gain>(
      chain, {recorded.n, length, 1}, [=] ZOOPARITY_KERNEL(Gain & gain, int i, int /*column*/) {
        const double value = recorded[i], exact = room.is_any()
                                                      ? room.Allow(value, expected[i].exact)
                                                      : expected[i].exact;
        gain.Join({(value - exact) * exact, expected[i].bound * std::abs(exact)});
      });
  const Gain* const squared = chain.Map<Gain>(recorded.n, [=] ZOOPARITY_KERNEL(int k) {
    return Gain{filters(k, 0).along, filters(k, 0).typical * filters(k, 0).typical};
  });
  check.gain = chain.Publish(Total(chain, squared, recorded.n));
  return check;
}

}  // namespace zooparity::gpu_audit
