#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void MatrixProduct(const Call& call) {
  const Input &a = call.inputs[0], &b = call.inputs[1];
  const Output& y = call.outputs[0];
  const bool transpose_a = call.operation.attributes().transpose_a(),
             transpose_b = call.operation.attributes().transpose_b();
  const int64_t depth = transpose_a ? a.shape.c : a.shape.h;
  for (int64_t n = 0; n < y.shape.n; ++n) {
    for (int64_t i = 0; i < y.shape.c; ++i) {
      for (int64_t j = 0; j < y.shape.h; ++j) {
        for (int64_t k = 0; k < depth; ++k) {
          y(n, i, j) +=
              (transpose_a ? a(n, k, i) : a(n, i, k)) * (transpose_b ? b(n, j, k) : b(n, k, j));
        }
      }
    }
  }
}

}  // namespace

void AddMatrixProducts(Table& table) { table.Add(MATRIX_PRODUCT, MatrixProduct); }

}  // namespace zooparity::reference
