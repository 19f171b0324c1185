#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_OPERATIONS_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_OPERATIONS_H_

#include <set>
#include <string>
#include <vector>

#include "zooparity/program.pb.h"

// What a sweep works on: excerpts, each of which stands for its last operation.
namespace zooparity {

inline const Operation& SubjectOf(const Program& excerpt) { return *excerpt.operations().rbegin(); }

// In the order of the step. Operations that differ only in their names and coefficients are one.
std::vector<Program> DistinctOperations(const Program& step);

// "32x4x32x32, 32x8x16x16 -> 8x4x1x1, window 1x1, stride 2x2".
std::string DescribeOperation(const Program& excerpt);

// The ways in which it departs from the plainest of its kind, such as "strided".
std::set<std::string> TraitsOf(const Program& excerpt);

// The same operation with a window that is plainer in one respect, the boldest changes first.
std::vector<Program> WithPlainerWindows(const Program& excerpt);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_OPERATIONS_H_
