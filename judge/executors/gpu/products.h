#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_PRODUCTS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_PRODUCTS_H_

#include "judge/executors/gpu/chain.h"
#include "judge/executors/gpu/table.h"

// The matrix products of judge/rules/primitives.h that work out every element.

namespace zooparity::gpu_audit {

// For each element of a result, the sum of its terms and the sum of their squares.
struct ProductSums {
  ZOOPARITY_HOST_DEVICE audit::Pair operator()(const audit::Coordinates& at) const {
    return values[(at.sample * pixels + at.pixel) * channels + at.channel];
  }

  // Channels last.
  const audit::Pair* values;
  int64_t pixels, channels;
};

ProductSums Products(Chain& chain, Table a, Table b, bool transpose_a, bool transpose_b);

// Only the lengths of `result` are used.
ProductSums TermsOfImage(Chain& chain, Table source, Table filters, Windows windows,
                         audit::Direction direction, Table result);

// A filter has `inputs` channels.
const audit::FilterTerms* TermsOfFilters(Chain& chain, Table x, Table dy, int inputs,
                                         Windows windows);

void Multiply(Chain& chain, audit::Matrices left, bool is_left_transposed, audit::Matrices right,
              double* product, bool adds);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_PRODUCTS_H_
