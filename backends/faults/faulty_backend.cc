#include "backends/faults/faulty_backend.h"

#include <utility>

#include "backends/recording/tensor_view.h"
#include "models/graph/program.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

// Goes through the host, so that it serves every device.
absl::Status Scale(Device& device, const Problem::Operand& tensor, std::byte* buffer,
                   double factor) {
  std::vector<std::byte> copy(tensor.layout.capacity() * SizeOf(tensor.type));
  RETURN_IF_ERROR(device.Copy(buffer, copy.data(), copy.size()));
  RETURN_IF_ERROR(device.Finish());
  const TensorView view(tensor.type, tensor.shape, tensor.layout, copy.data());
  Values values = view.Read();
  for (double& value : values) value *= factor;
  view.Write(values);
  RETURN_IF_ERROR(device.Copy(copy.data(), buffer, copy.size()));
  return device.Finish();
}

}  // namespace

absl::StatusOr<Kernel> FaultyBackend::Prepare(const Problem& problem) {
  ASSIGN_OR_RETURN(Kernel kernel, healthy_.Prepare(problem));
  for (const wire::Fault& fault : faults_) {
    if (fault.operation() != problem.index) continue;
    const Problem::Operand victim{problem.output_shapes[fault.output()], problem.inputs[0].type,
                                  kernel.output_layouts[fault.output()]};
    kernel.run = [&device = device(), fault, victim, healthy = std::move(kernel.run),
                  next_step = 0](const Kernel::Buffers& buffers) mutable {
      const int step = next_step++;
      RETURN_IF_ERROR(healthy(buffers));
      if (fault.has_step() && fault.step() != step) return absl::OkStatus();
      return Scale(device, victim, buffers.outputs[fault.output()], fault.factor());
    };
  }
  return kernel;
}

}  // namespace zooparity
