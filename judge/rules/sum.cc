#include "judge/bounds/elements.h"
#include "judge/rules/rules.h"

namespace zooparity::audit {
namespace {

Expectations WeightedSum(const Evidence& evidence) {
  const auto fill = [&evidence](const Place& place, BoundedTile& y) {
    Clear(place, y);
    Tile x;
    for (int i = 0; i < std::ssize(evidence.inputs); ++i) {
      const WeightedTerm term(evidence.operation.attributes().coefficients(i),
                              static_cast<double>(evidence.inputs.size()), evidence.rounding);
      evidence.inputs[i].Load(place, x);
      ForEachElement(
          place, [&x, &y, term](int row, int lane) { y.Add(row, lane, term.Of(x[row][lane])); });
    }
  };
  return Only({0, kWorstCase, fill});
}

}  // namespace

void AddSums(Rules& rules) { rules[WEIGHTED_SUM] = rules[CAST] = WeightedSum; }

}  // namespace zooparity::audit
