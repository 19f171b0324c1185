#ifndef ZOOPARITY_JUDGE_EXECUTORS_CPU_DISTANCE_H_
#define ZOOPARITY_JUDGE_EXECUTORS_CPU_DISTANCE_H_

#include "judge/bounds/recorded.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity::audit {

// Fills in the figures of a divergence. ULPs are steps of `ulp_type`.
v1::Divergence MeasureDistance(const Recorded& baseline, const Recorded& side, const Shape& shape,
                               DataType ulp_type);

// For a narrow type, from a distance in the ULPs of fp32. Any other distance stays as it is.
uint64_t InUlpsOf(DataType type, uint64_t ulps);

// Of a baseline's tensor a and a side's b.
struct DistanceSums {
  // Of products, where d = a - b.
  double aa, bb, ab, dd;
  // The largest difference, and its row-major index.
  double largest;
  int64_t index;
};

// Those that follow from the sums.
void SetFigures(const DistanceSums& sums, const Shape& shape, v1::Divergence& divergence);

// The largest |actual - expected| / (atol + rtol * |expected|), as allclose tests it.
struct Tolerance {
  double Share(const Recorded& actual, const Recorded& expected) const;

  double rtol;
  double atol;
};

inline constexpr Tolerance kMxnetTestTraining = {1e-2, 1e-2};
inline constexpr Tolerance kTorchTesting = {1.3e-6, 1e-5};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_CPU_DISTANCE_H_
