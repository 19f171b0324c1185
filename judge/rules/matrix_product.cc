#include "judge/rules/matrix_product.h"

#include <Eigen/Core>

namespace zooparity::audit {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

Eigen::Map<const Matrix> Mapped(MatrixView view) { return {view.values, view.rows, view.columns}; }

template <typename Left, typename Right>
void StoreProduct(const Left& left, const Right& right, double* product) {
  Eigen::Map<Matrix>(product, left.rows(), right.cols()).noalias() = left * right;
}

}  // namespace

void Multiply(MatrixView left, MatrixView right, double* product) {
  StoreProduct(Mapped(left), Mapped(right), product);
}

void MultiplyLeftTransposed(MatrixView left, MatrixView right, double* product) {
  StoreProduct(Mapped(left).transpose(), Mapped(right), product);
}

void MultiplyRightTransposed(MatrixView left, MatrixView right, double* product) {
  StoreProduct(Mapped(left), Mapped(right).transpose(), product);
}

}  // namespace zooparity::audit
