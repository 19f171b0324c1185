#ifndef ZOOPARITY_TESTS_SUPPORT_NARROW_SUMS_H_
#define ZOOPARITY_TESTS_SUPPORT_NARROW_SUMS_H_

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Whether the run failed, and only by sums that a library is known to hold in 16 bits. onednn_edges
// and cudnn_edges show each of them with the library alone.
bool FailsByKnownNarrowSumsAlone(const v1::Report& report);
// Whether each result that was rounded early is one of those.
bool ObservesKnownNarrowSumsAlone(const v1::Report& report);
// Whether the first finding is one of those.
bool BeginsWithKnownNarrowSum(const v1::Report& report);

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_NARROW_SUMS_H_
