#include "backends/cudnn/matrices.h"

namespace zooparity::cudnn {
namespace {

absl::Status MatrixProduct(KernelBuilder& kernel) {
  const Attributes& attributes = kernel.problem().operation.attributes();
  const Factor a{kernel.RowMajorInput(0), attributes.transpose_a() ? CUBLAS_OP_T : CUBLAS_OP_N};
  const Factor b{kernel.RowMajorInput(1), attributes.transpose_b() ? CUBLAS_OP_T : CUBLAS_OP_N};
  ThenMultiply(kernel, a, b, kernel.RowMajorOutput(0));
  return absl::OkStatus();
}

}  // namespace

// cuBLAS is column-major, and so sees each matrix transposed. Asking it for right * left gives the
// same bytes.
void ThenMultiply(KernelBuilder& kernel, const Factor& left, const Factor& right,
                  const Memory& product) {
  const auto rows = [](const Memory& matrix) { return static_cast<int>(matrix.shape.rbegin()[1]); };
  const auto columns = [](const Memory& matrix) { return static_cast<int>(matrix.shape.back()); };
  const auto size = [=](const Memory& matrix) { return int64_t{rows(matrix)} * columns(matrix); };
  const int depth = left.transposition == CUBLAS_OP_N ? columns(left.matrix) : rows(left.matrix);
  const auto batch = static_cast<int>(ElementCount(product.shape) / size(product));
  // cuBLAS does not say whether it used the tensor cores that it was allowed.
  const bool tf32 = kernel.gpu().settings().tf32;
  const char* const name = IsNarrow(left.matrix.type) ? "cublas:gemm"
                           : tf32                     ? "cublas:sgemm:tensor_core"
                                                      : "cublas:sgemm";
  kernel.Name(name, tf32 ? DATA_TYPE_TF32 : DATA_TYPE_F32);
  const cudaDataType_t type = left.matrix.CublasType();
  kernel.Then([=, cublas = kernel.gpu().cublas()](const Buffers& buffers) {
    // As in PyTorch, a single product is no batch, and so gets the same kernels.
    if (batch == 1) {
      return CALL(cublasGemmEx, cublas, right.transposition, left.transposition, columns(product),
                  rows(product), depth, &kOne, right.matrix(buffers), type, columns(right.matrix),
                  left.matrix(buffers), type, columns(left.matrix), &kZero, product(buffers),
                  product.CublasType(), columns(product), CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    }
    return CALL(cublasGemmStridedBatchedEx, cublas, right.transposition, left.transposition,
                columns(product), rows(product), depth, &kOne, right.matrix(buffers), type,
                columns(right.matrix), size(right.matrix), left.matrix(buffers), type,
                columns(left.matrix), size(left.matrix), &kZero, product(buffers),
                product.CublasType(), columns(product), size(product), batch, CUBLAS_COMPUTE_32F,
                CUBLAS_GEMM_DEFAULT);
  });
}

void AddMatrixProducts(Table& table) { table.Add(MATRIX_PRODUCT, MatrixProduct); }

}  // namespace zooparity::cudnn
