#ifndef ZOOPARITY_BACKENDS_AUDIT_DISTANCE_H_
#define ZOOPARITY_BACKENDS_AUDIT_DISTANCE_H_

#include "backends/recording/tensor_view.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity::audit {

// Fills in the figures of a divergence. ULPs are steps of `ulp_type`.
v1::Divergence MeasureDistance(const Values& baseline, const Values& side, const Shape& shape,
                               DataType ulp_type);

// The "Error N" of MXNet's test_training: max |cpu - gpu| / (atol + rtol * |gpu|), both at 1e-2.
double MxnetError(const Values& cpu, const Values& gpu);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_DISTANCE_H_
