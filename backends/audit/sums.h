#ifndef ZOOPARITY_BACKENDS_AUDIT_SUMS_H_
#define ZOOPARITY_BACKENDS_AUDIT_SUMS_H_

#include <vector>

#include "backends/audit/bounds.h"

namespace zooparity::audit {

// The sums of term(index) along the axes of `shape` where `kept` has length 1. The terms are sorted
// into one channel for each sum, which is then bounded as a bias's gradient is.
template <typename Term>
std::vector<BoundedValue> SumsOver(const Nchw& shape, const Nchw& kept, const Rounding& rounding,
                                   const Term& term) {
  const int64_t count = kept.n * kept.c * kept.pixels(), samples = shape.n / kept.n;
  const int64_t size = shape.n * shape.c * shape.pixels();
  const Nchw sorted({samples, count, size / count / samples});
  std::vector<double> terms(size);
  // Where each sum's next term goes, and how many more fit in that sample.
  std::vector<int64_t> next(count), room(count, sorted.h);
  for (int64_t j = 0; j < count; ++j) next[j] = sorted.Index(0, j);
  shape.ForEachWith(kept, [&](int64_t i, int64_t j) {
    terms[next[j]++] = term(i);
    if (--room[j] > 0) return;
    room[j] = sorted.h;
    next[j] += (count - 1) * sorted.h;
  });
  std::vector<BoundedValue> sums(count);
  for (int64_t j = 0; j < count; ++j)
    sums[j] = SumOverChannel(sorted, j, rounding, [&](int64_t i) { return terms[i]; });
  return sums;
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_SUMS_H_
