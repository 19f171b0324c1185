#ifndef ZOOPARITY_JUDGE_BOUNDS_TALLY_H_
#define ZOOPARITY_JUDGE_BOUNDS_TALLY_H_

#include <cstdint>

#include "judge/bounds/expectation.h"

namespace zooparity::audit {

// What one pass over a recorded output and its expectation shows. A value that is not finite spoils
// its norm, and so cannot go unnoticed.
struct Tally {
  struct Element {
    // Row-major.
    int64_t index = 0;
    double recorded = 0;
    BoundedValue expected{};
  };

  // L2 norms.
  double error = 0, exact = 0, bound = 0;
  // The largest norm of the bounds of one plane.
  double plane_bound = 0;
  double largest_exact = 0, largest_bound = 0;

  // The first of the elements that have the largest error as a share of their limit.
  Element worst;
  double worst_share = 0;
  int64_t beyond_limit = 0;
  Element first_non_finite;
  int64_t non_finite = 0;

  uint64_t fingerprint = 0;
};

// An element's limit is `limits.element` times the sum of its bound and `pooled`.
Tally TallyOf(const Recorded& recorded, const Expectation& expected, double pooled);

// The RMS of the bounds in some of the tiles, or in all of them if they are few.
double EstimateRmsBound(const Recorded& recorded, const Expectation& expected);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_TALLY_H_
