#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_BANDS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_BANDS_H_

#include "judge/executors/gpu/reductions.h"

// The matrix products of judge/rules/primitives.h that screens use. Sums lie in tables with a
// column for each band.

namespace zooparity::gpu_audit {

Parts<audit::BandSum> SumBands(Chain& chain, Table image, const audit::BandSum* weights);
Parts<audit::BandSum> SumFilters(Chain& chain, Table filters, audit::FilterAxis axis,
                                 const audit::BandSum* weights);
// The result has `rows`.
Parts<audit::BandSum> Convolve(Chain& chain, Table image, Parts<audit::BandSum> filters,
                               Windows windows, audit::Direction direction, int rows);
const audit::BandGradient* Correlate(Chain& chain, Table x, Parts<audit::BandSum> dy,
                                     Windows windows);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_BANDS_H_
