#include "backends/cudnn/bias.h"
#include "backends/cudnn/matrices.h"
#include "core/program/operations.h"

namespace zooparity::cudnn {
namespace {

absl::Status Forward(KernelBuilder& kernel) {
  const Memory y = kernel.RowMajorOutput(0);
  // So that the result is rounded once.
  const bool widens = IsNarrow(y.type) && HasBias(kernel.problem().operation);
  const Memory sums = widens ? kernel.Scratch(y.shape, y.layout) : y;
  ThenMultiply(kernel, {kernel.Input(0)}, {kernel.Input(1), CUBLAS_OP_T}, sums);
  RETURN_IF_ERROR(ThenAddBias(kernel, sums));
  if (widens) kernel.ThenCopy(sums, y);
  return absl::OkStatus();
}

absl::Status BackwardData(KernelBuilder& kernel) {
  ThenMultiply(kernel, {kernel.Input(0)}, {kernel.Input(1)}, kernel.RowMajorOutput(0));
  return absl::OkStatus();
}

absl::Status BackwardWeights(KernelBuilder& kernel) {
  const Memory dy = kernel.Input(1);
  ThenMultiply(kernel, {dy, CUBLAS_OP_T}, {kernel.Input(0)}, kernel.RowMajorOutput(0));
  return ThenBiasGradient(kernel, dy);
}

}  // namespace

void AddDense(Table& table) {
  table.Add(DENSE, Forward);
  table.Add(DENSE_BACKWARD_DATA, BackwardData);
  table.Add(DENSE_BACKWARD_WEIGHTS, BackwardWeights);
}

}  // namespace zooparity::cudnn
