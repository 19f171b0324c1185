#include "judge/executors/cpu/shared_sums.h"

#include <optional>
#include <utility>

namespace zooparity::audit {

SharedSums::Sums SharedSums::Get(SumOf terms, const std::vector<Recorded>& operands,
                                 const Nchw& kept, const Rounding& rounding,
                                 const std::function<Sums()>& compute) {
  std::vector<Recorded::Identity> identities;
  for (const Recorded& operand : operands) {
    std::optional<Recorded::Identity> identity = operand.identity();
    if (!identity) return compute();
    identities.push_back(*std::move(identity));
  }
  std::unique_lock lock(mutex_);
  Entry& entry = entries_[{terms, std::move(identities), kept.axes(), rounding.unit}];
  lock.unlock();
  std::call_once(entry.once, [&] { entry.sums = compute(); });
  return entry.sums;
}

}  // namespace zooparity::audit
