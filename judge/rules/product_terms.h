#ifndef ZOOPARITY_JUDGE_RULES_PRODUCT_TERMS_H_
#define ZOOPARITY_JUDGE_RULES_PRODUCT_TERMS_H_

#include <cstdint>
#include <vector>

#include "judge/bounds/evidence.h"

// The terms of one element of an operation's first output, on the host. `index` is row-major. A
// bias and an addend come first.

namespace zooparity::audit {

// For a fused convolution, they are those of the sum before its activation.
std::vector<double> TermsOfForwardPass(const Evidence& evidence, int64_t index);
std::vector<double> TermsOfBackwardPass(const Evidence& evidence, int64_t index);
std::vector<double> TermsOfWeightGradient(const Evidence& evidence, int64_t index);
std::vector<double> TermsOfMatrixProduct(const Evidence& evidence, int64_t index);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_PRODUCT_TERMS_H_
