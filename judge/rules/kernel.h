#ifndef ZOOPARITY_JUDGE_RULES_KERNEL_H_
#define ZOOPARITY_JUDGE_RULES_KERNEL_H_

#include <cmath>
#include <cstdint>

#include "core/base/portable.h"
#include "judge/bounds/bands.h"

// A kernel is a lambda that an executor calls for many elements, in any order and perhaps on a GPU.
// It captures plain values by copy, and calls only functions that are marked ZOOPARITY_HOST_DEVICE.

#ifdef __CUDACC__
#define ZOOPARITY_KERNEL __device__
#else
#define ZOOPARITY_KERNEL
#endif

namespace zooparity::audit {

// One element of a tensor.
struct Coordinates {
  // In row-major order.
  int64_t index;
  int64_t sample, channel, pixel;
};

// Two numbers that are gathered together, such as a sum and the sum of its terms' squares.
struct Pair {
  ZOOPARITY_HOST_DEVICE void Join(const Pair& other) {
    first += other.first;
    second += other.second;
  }

  double first, second;
};

struct Sum {
  ZOOPARITY_HOST_DEVICE void Join(const Sum& other) { value += other.value; }

  double value;
};

struct Maximum {
  ZOOPARITY_HOST_DEVICE void Join(const Maximum& other) { value = Larger(value, other.value); }

  double value = -INFINITY;
};

// Two pixels that a window joins: the one that is being worked out, and one that it reads.
struct Link {
  int own, other;
};

// Windows lead from x to y in a forward pass, and from y to x in a backward pass.
enum class Direction { kForward, kBackward };

// Filters have two axes of channels.
enum class FilterAxis { kOutputs, kInputs };

// The squares of one channel of one sample.
struct Plane {
  ZOOPARITY_HOST_DEVICE void Join(const Plane& other) {
    peak = Larger(peak, other.peak);
    energy += other.energy;
  }

  double peak, energy;
};

// One band of the gradient of filters.
struct BandGradient {
  BandSum sum;
  // The sum of the magnitudes of the per-sample sums.
  double drift;
};

// The terms of one element of the gradient of filters.
struct FilterTerms {
  double sum, squares;
  // The sum of the magnitudes of the per-sample sums.
  double drift;
};

// A batch of row-major matrices, one after the other.
struct Matrices {
  const double* values;
  int64_t count, rows, columns;
};

// The row that an index picks, or -1 if there is none. A negative index counts from the end.
ZOOPARITY_HOST_DEVICE inline int64_t RowAt(double index, int64_t rows) {
  const double whole = std::trunc(index), length = static_cast<double>(rows);
  if (whole >= -length && whole < length)
    return static_cast<int64_t>(whole < 0 ? whole + length : whole);
  return -1;
}

// For each row, the positions of the indices that pick it, as a list that ends with -1.
struct Occurrences {
  // By row; and by position.
  const int64_t *first, *next;
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_KERNEL_H_
