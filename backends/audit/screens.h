#ifndef ZOOPARITY_BACKENDS_AUDIT_SCREENS_H_
#define ZOOPARITY_BACKENDS_AUDIT_SCREENS_H_

#include <optional>
#include <vector>

#include "backends/audit/assess.h"

// A screen is a cheap test that healthy results of an operation nearly always pass. It can pass a
// result, but never fail one: where it gives nothing, the operation's rule decides.

namespace zooparity::audit {

using Screening = std::optional<std::vector<Assessment>>;

Screening ScreenForward(const Evidence& convolution);
Screening ScreenBackwardData(const Evidence& convolution);
Screening ScreenBackwardWeights(const Evidence& convolution);
Screening ScreenMaxPoolBackward(const Evidence& evidence);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_SCREENS_H_
