#ifndef ZOOPARITY_JUDGE_RULES_WEIGHTED_SUM_H_
#define ZOOPARITY_JUDGE_RULES_WEIGHTED_SUM_H_

#include <cmath>
#include <vector>

#include "judge/rules/primitives.h"

namespace zooparity::audit::weighted_sum {

struct Term {
  double coefficient;
  // Its relative and its absolute error.
  double unit, underflow;
};

struct Adder {
  template <typename Stack>
  ZOOPARITY_KERNEL void operator()(Stack& stack) const {
    stack.Push({0, 0});
    for (int i = 0; i < count; ++i) {
      stack.Fold(i, [term = terms[i]](BoundedValue sum, double x) {
        const double product = term.coefficient * x;
        sum += {product, term.unit * std::abs(product) + term.underflow};
        return sum;
      });
    }
  }

  const Term* terms;
  int count;
};

// A term is rounded in its coefficient, in its product, and in each addition that follows. A
// coefficient too small for the format may become zero; so may an input or the product.
template <typename E>
void Sum(E& e, const EvidenceFor<E>& evidence) {
  const Rounding& rounding = evidence.rounding;
  const auto count = static_cast<int>(evidence.inputs.size());
  std::vector<Term> terms(count);
  for (int i = 0; i < count; ++i) {
    const double coefficient = evidence.attributes().coefficients(i), size = std::abs(coefficient);
    terms[i] = {coefficient, size < rounding.tiny ? 1 : (count + 1) * rounding.unit,
                rounding.tiny * (1 + size)};
  }
  e.Expect(0, kWorstCase, e.Interpreted(evidence.inputs, 1, Adder{e.Constant(terms), count}));
}

inline bool HasThreeTerms(const Operation& operation) { return operation.inputs_size() > 2; }

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[WEIGHTED_SUM] = Rule<E>{Sum<E>}.WithPartialSums(HasThreeTerms);
  rules[CAST] = {Sum<E>};
}

}  // namespace zooparity::audit::weighted_sum

#endif  // ZOOPARITY_JUDGE_RULES_WEIGHTED_SUM_H_
