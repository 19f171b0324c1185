#include "backends/cudnn/broadcast.h"
#include "backends/cudnn/matrices.h"
#include "backends/cudnn/row_kernels.h"
#include "core/program/operations.h"

namespace zooparity::cudnn {
namespace {

absl::Status Forward(KernelBuilder& kernel) {
  const Memory y = kernel.RowMajorOutput(0);
  const bool has_bias = HasBias(kernel.problem().operation);
  // So that the result is rounded once.
  const Memory sums = has_bias && IsNarrow(y.type) ? kernel.Scratch(y.shape, y.layout) : y;
  ThenMultiply(kernel, {kernel.Input(0)}, {kernel.Input(1), CUBLAS_OP_T}, sums);
  if (!has_bias) return absl::OkStatus();
  kernel.Then([=, bias = kernel.Input(2), stream = kernel.gpu().stream()](const Buffers& buffers) {
    return CALL(LaunchAddToRows, stream, Rows{sums.Typed(buffers), y.shape[0], y.shape[1]},
                bias.Typed(buffers), y.Typed(buffers));
  });
  return absl::OkStatus();
}

absl::Status BackwardData(KernelBuilder& kernel) {
  ThenMultiply(kernel, {kernel.Input(0)}, {kernel.Input(1)}, kernel.RowMajorOutput(0));
  return absl::OkStatus();
}

absl::Status BackwardWeights(KernelBuilder& kernel) {
  const Memory dy = kernel.Input(1);
  ThenMultiply(kernel, {dy, CUBLAS_OP_T}, {kernel.Input(0)}, kernel.RowMajorOutput(0));
  if (kernel.problem().output_shapes.size() > 1) ThenSumRows(kernel, dy, kernel.RowMajorOutput(1));
  return absl::OkStatus();
}

}  // namespace

void AddDense(Table& table) {
  table.Add(DENSE, Forward);
  table.Add(DENSE_BACKWARD_DATA, BackwardData);
  table.Add(DENSE_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::cudnn
