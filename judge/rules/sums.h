#ifndef ZOOPARITY_JUDGE_RULES_SUMS_H_
#define ZOOPARITY_JUDGE_RULES_SUMS_H_

#include <functional>
#include <vector>

#include "judge/bounds/repeats.h"
#include "judge/rules/elementwise.h"

// Long sums, one for each channel, and what their rounding errors depend on.

namespace zooparity::audit {

// The terms of the sums, in a tensor that has the shape of `like` and is best read in its order.
struct Terms {
  static Terms Of(const Recorded& tensor) {
    return {tensor, [tensor](const Place& place, Tile& tile) { tensor.Load(place, tile); }};
  }

  Recorded like;
  std::function<void(const Place&, Tile&)> load;
};

// What one pass over the terms shows.
struct Survey {
  explicit Survey(const Terms& terms);

  std::vector<ChannelSurvey> channels;
  Samples samples;
};

std::vector<BoundedValue> SumChannels(const Terms& terms, const Rounding& rounding);

// The sums of term(the operands' elements...) along the axes of `first` where `kept` has length 1.
template <typename Term, typename... Operands>
std::vector<BoundedValue> SumsOver(const Nchw& kept, const Rounding& rounding, Term term,
                                   const Recorded& first, const Operands&... others) {
  const std::array operands = {first.GroupedBy(kept),
                               others.BroadcastTo(first.shape()).GroupedBy(kept)...};
  const auto load = [&](const Place& place, Tile& tile) {
    MapTile(place, operands, term,
            [&tile](int row, int lane, double value) { tile[row][lane] = value; });
  };
  return SumChannels({operands[0], load}, rounding);
}

// Of the elements themselves.
std::vector<BoundedValue> SumsOf(const Evidence& evidence, const Recorded& tensor,
                                 const Nchw& kept);

// Of dy (x - mean).
std::vector<BoundedValue> CenteredProductsOf(const Evidence& evidence, const Recorded& x,
                                             const Recorded& dy, const Recorded& means);

// The means and biased variances of x, in the shape of the side's own means.
struct Moments {
  std::vector<BoundedValue> means;
  std::vector<BoundedValue> variances;
};

Moments MomentsOf(const Evidence& evidence, const Recorded& x, const Recorded& own_means);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_SUMS_H_
