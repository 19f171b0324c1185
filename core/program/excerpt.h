#ifndef ZOOPARITY_CORE_PROGRAM_EXCERPT_H_
#define ZOOPARITY_CORE_PROGRAM_EXCERPT_H_

#include <vector>

#include "core/program/program.h"

namespace zooparity {

// A comparison saves no excerpt whose tensors take more.
inline constexpr int64_t kMostExcerptBytes = int64_t{512} << 20;

// One operation of a step as a program of its own.
struct Excerpt {
  // The operation is last. Before it stands its forward operation, if it reads any result of that:
  // a library may keep opaque state between the two. All else that they read is given.
  Program program;
  // What each tensor and each operation was in the whole program.
  std::vector<TensorId> tensors;
  std::vector<int> operations;
};

Excerpt ExcerptOf(const Program& program, int operation);

// Whether the excerpt of a gradient needs its forward operation too.
bool ReadsItsForward(const Program& program, const Operation& operation);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_EXCERPT_H_
