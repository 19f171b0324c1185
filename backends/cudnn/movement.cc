#include "backends/cudnn/kernel_builder.h"
#include "core/recording/layout.h"

namespace zooparity::cudnn {
namespace {

constexpr const char* kName = "cuda:strided_copy";

absl::Status Concat(KernelBuilder& kernel) {
  kernel.Name(kName);
  const Memory y = kernel.Output(0, kernel.Preferred(kernel.output_shape(0)));
  int64_t first = 0;
  for (int i = 0; i < std::ssize(kernel.problem().inputs); ++i) {
    const Memory part = kernel.Input(i);
    kernel.ThenCopy(part, y.Part(1, first, part.shape[1]));
    first += part.shape[1];
  }
  return absl::OkStatus();
}

absl::Status Slice(KernelBuilder& kernel) {
  kernel.Name(kName);
  const Memory y = kernel.Output(0, kernel.Preferred(kernel.output_shape(0)));
  const int64_t first = kernel.problem().operation.attributes().first_channel();
  kernel.ThenCopy(kernel.Input(0).Part(1, first, y.shape[1]), y);
  return absl::OkStatus();
}

absl::Status Reshape(KernelBuilder& kernel) {
  kernel.Name(kName);
  const Memory x = kernel.Input(0), y = kernel.Output(0, RowMajor(kernel.output_shape(0)));
  kernel.ThenCopy(x, y.As(x.shape, RowMajor(x.shape)));
  return absl::OkStatus();
}

absl::Status Transpose(KernelBuilder& kernel) {
  kernel.Name(kName);
  const Memory x = kernel.Input(0), y = kernel.Output(0, RowMajor(kernel.output_shape(0)));
  Memory view = x.As(y.shape, x.layout);
  const auto& order = kernel.problem().operation.attributes().permutation();
  for (int axis = 0; axis < order.size(); ++axis)
    view.layout.set_strides(axis, x.layout.strides(order[axis]));
  kernel.ThenCopy(view, y);
  return absl::OkStatus();
}

}  // namespace

void AddMovements(Table& table) {
  table.Add(CONCAT, Concat);
  table.Add(SLICE, Slice);
  table.Add(RESHAPE, Reshape);
  table.Add(TRANSPOSE, Transpose);
}

}  // namespace zooparity::cudnn
