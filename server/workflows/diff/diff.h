#ifndef ZOOPARITY_SERVER_WORKFLOWS_DIFF_DIFF_H_
#define ZOOPARITY_SERVER_WORKFLOWS_DIFF_DIFF_H_

#include "zooparity/v1/diff.pb.h"

namespace zooparity {

// What changed from one run to another: in the request and, for each side, in its environment, its
// implementations, its numbers, its bits and its findings.
v1::RunDiff DiffOf(const v1::Report& before, const v1::Report& after);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_DIFF_DIFF_H_
