#include "backends/cudnn/bias.h"
#include "core/program/operations.h"

namespace zooparity::cudnn {
namespace {

struct Factor {
  Memory matrix;
  cublasOperation_t transposition = CUBLAS_OP_N;
};

// product = left * right: row-major matrices, or batches of them. cuBLAS is
// column-major and so sees each matrix transposed; asking it for right * left gives the same bytes.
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
    return CALL(cublasGemmStridedBatchedEx, cublas, right.transposition, left.transposition,
                columns(product), rows(product), depth, &kOne, right.matrix(buffers), type,
                columns(right.matrix), size(right.matrix), left.matrix(buffers), type,
                columns(left.matrix), size(left.matrix), &kZero, product(buffers),
                product.CublasType(), columns(product), size(product), batch, CUBLAS_COMPUTE_32F,
                CUBLAS_GEMM_DEFAULT);
  });
}

Memory Result(KernelBuilder& kernel) { return kernel.Output(0, RowMajor(kernel.output_shape(0))); }

absl::Status Forward(KernelBuilder& kernel) {
  const Memory y = Result(kernel);
  // So that the result is rounded once.
  const bool widens = IsNarrow(y.type) && HasBias(kernel.problem().operation);
  const Memory sums = widens ? kernel.Scratch(y.shape, y.layout) : y;
  ThenMultiply(kernel, {kernel.Input(0)}, {kernel.Input(1), CUBLAS_OP_T}, sums);
  RETURN_IF_ERROR(ThenAddBias(kernel, sums));
  if (widens) kernel.ThenCopy(sums, y);
  return absl::OkStatus();
}

absl::Status BackwardData(KernelBuilder& kernel) {
  ThenMultiply(kernel, {kernel.Input(0)}, {kernel.Input(1)}, Result(kernel));
  return absl::OkStatus();
}

absl::Status BackwardWeights(KernelBuilder& kernel) {
  const Memory dy = kernel.Input(1);
  ThenMultiply(kernel, {dy, CUBLAS_OP_T}, {kernel.Input(0)}, Result(kernel));
  return ThenBiasGradient(kernel, dy);
}

absl::Status MatrixProduct(KernelBuilder& kernel) {
  const Attributes& attributes = kernel.problem().operation.attributes();
  const Factor a{kernel.Input(0, RowMajor(kernel.input_shape(0))),
                 attributes.transpose_a() ? CUBLAS_OP_T : CUBLAS_OP_N};
  const Factor b{kernel.Input(1, RowMajor(kernel.input_shape(1))),
                 attributes.transpose_b() ? CUBLAS_OP_T : CUBLAS_OP_N};
  ThenMultiply(kernel, a, b, Result(kernel));
  return absl::OkStatus();
}

}  // namespace

void AddMatrixProducts(Table& table) { table.Add(MATRIX_PRODUCT, MatrixProduct); }

void AddDense(Table& table) {
  table.Add(DENSE, Forward);
  table.Add(DENSE_BACKWARD_DATA, BackwardData);
  table.Add(DENSE_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::cudnn
