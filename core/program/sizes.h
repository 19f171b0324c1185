#ifndef ZOOPARITY_CORE_PROGRAM_SIZES_H_
#define ZOOPARITY_CORE_PROGRAM_SIZES_H_

#include "absl/status/statusor.h"
#include "core/program/program.h"
#include "core/program/shape.h"

// The few lengths from which all the shapes of an excerpt follow.

namespace zooparity {

// DataLoss unless the program is an excerpt whose operands fit together, so it may come from a
// file.
absl::StatusOr<v1::Sizes> SizesOf(const Program& excerpt);

// The same operations on smaller tensors. A length of 0 is kept as it is.
absl::StatusOr<Program> CutTo(const v1::Sizes& sizes, Program excerpt);

// The same operations, which have a window, with another.
absl::StatusOr<Program> WithWindow(const Slides& window, Program excerpt);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_SIZES_H_
