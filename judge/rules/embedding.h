#ifndef ZOOPARITY_JUDGE_RULES_EMBEDDING_H_
#define ZOOPARITY_JUDGE_RULES_EMBEDDING_H_

#include <cmath>

#include "judge/rules/primitives.h"

namespace zooparity::audit::embedding {

template <typename E>
void Forward(E& e, const EvidenceFor<E>& evidence) {
  const auto indices = e.Elements(evidence[Role::kIndices]),
             weight = e.Elements(evidence[Role::kWeight]);
  const int64_t rows = evidence[Role::kWeight].shape().n;
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    const int64_t row = RowAt(indices[at.sample], rows);
    return BoundedValue{row < 0 ? 0 : weight.At(row, at.channel, 0), 0};
  });
}

// The terms of a row may be added in any order, and each but the first is one rounding.
template <typename E>
void Backward(E& e, const EvidenceFor<E>& evidence) {
  const auto dy = e.Elements(evidence[Role::kDy]);
  const Occurrences positions =
      e.OccurrencesIn(evidence[Role::kIndices], evidence.outputs[0].shape().n);
  const Rounding rounding = evidence.rounding;
  e.ExpectAt(0, kWorstCase, [=] ZOOPARITY_KERNEL(Coordinates at) {
    double sum = 0, magnitude = 0, count = 0;
    for (int64_t i = positions.first[at.sample]; i >= 0; i = positions.next[i], ++count) {
      sum += dy.At(i, at.channel, 0);
      magnitude += std::abs(dy.At(i, at.channel, 0));
    }
    return BoundedValue{sum,
                        Larger(count - 1, 0) * rounding.unit * magnitude + count * rounding.tiny};
  });
}

template <typename E>
void AddTo(Rules<E>& rules) {
  rules[EMBEDDING] = {Forward<E>};
  rules[EMBEDDING_BACKWARD] = {Backward<E>};
}

}  // namespace zooparity::audit::embedding

#endif  // ZOOPARITY_JUDGE_RULES_EMBEDDING_H_
