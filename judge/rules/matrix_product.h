#ifndef ZOOPARITY_JUDGE_RULES_MATRIX_PRODUCT_H_
#define ZOOPARITY_JUDGE_RULES_MATRIX_PRODUCT_H_

#include <cstdint>

namespace zooparity::audit {

// A dense row-major matrix that someone else owns.
struct MatrixView {
  const double* values;
  int64_t rows;
  int64_t columns;
};

// Each overwrites `product`, which is row-major, and runs on the calling thread alone.
void Multiply(MatrixView left, MatrixView right, double* product);
void MultiplyLeftTransposed(MatrixView left, MatrixView right, double* product);
void MultiplyRightTransposed(MatrixView left, MatrixView right, double* product);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_MATRIX_PRODUCT_H_
