#include "backends/audit/rules.h"

namespace zooparity::audit {
namespace {

Expectations WeightedSum(const Evidence& evidence) {
  const auto fill = [&evidence](const Place& place, BoundedTile& y) {
    const Rounding& rounding = evidence.rounding;
    // A term is rounded in its coefficient, in its product, and in each addition that follows.
    const auto roundings = static_cast<double>(evidence.inputs.size() + 1);
    Clear(place, y);
    Tile x;
    for (int term = 0; term < std::ssize(evidence.inputs); ++term) {
      const double coefficient = evidence.operation.attributes().coefficients(term);
      // A coefficient too small for the format may become zero; so may an input or the product.
      const double unit = std::abs(coefficient) < rounding.tiny ? 1 : roundings * rounding.unit;
      const double underflow = rounding.tiny * (1 + std::abs(coefficient));
      evidence.inputs[term].Load(place, x);
      ForEachElement(place, [&x, &y, coefficient, unit, underflow](int row, int lane) {
        const double product = coefficient * x[row][lane];
        y.exact[row][lane] += product;
        y.bound[row][lane] += unit * std::abs(product) + underflow;
      });
    }
  };
  return Only({0, kWorstCase, fill});
}

}  // namespace

void AddSums(Rules& rules) { rules[WEIGHTED_SUM] = WeightedSum; }

}  // namespace zooparity::audit
