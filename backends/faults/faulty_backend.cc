#include "backends/faults/faulty_backend.h"

#include <unistd.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "backends/recording/tensor_view.h"
#include "models/graph/program.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

using Operand = Problem::Operand;
using Run = decltype(Kernel::run);

size_t BytesOf(const Operand& tensor) { return tensor.layout.capacity() * SizeOf(tensor.type); }

// Writes a changed copy of `from` to `to`. It goes through the host, so it serves every device.
absl::Status Rewrite(Device& device, const Operand& tensor, const std::byte* from, std::byte* to,
                     const std::function<void(Values&)>& change) {
  std::vector<std::byte> copy(BytesOf(tensor));
  RETURN_IF_ERROR(device.Copy(from, copy.data(), copy.size()));
  RETURN_IF_ERROR(device.Finish());
  const TensorView view(tensor.type, tensor.shape, tensor.layout, copy.data());
  Values values = view.Read();
  change(values);
  view.Write(values);
  RETURN_IF_ERROR(device.Copy(copy.data(), to, copy.size()));
  return device.Finish();
}

void Spoil(const wire::Fault& fault, const Shape& shape, Values& values) {
  const int64_t size = std::ssize(values);
  switch (fault.kind()) {
    case wire::Fault::SCALED_OUTPUT:
      for (double& value : values) value *= fault.factor();
      break;
    case wire::Fault::STRAY_ELEMENT:
      values[size / 3] +=
          fault.factor() *
          std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                    static_cast<double>(size));
      break;
    case wire::Fault::WRONG_BORDER:
      for (int64_t i = shape.back() - 1; i < size; i += shape.back()) values[i] = 0;
      break;
    case wire::Fault::UNWRITTEN_TAIL:
      // What the worker's poison reads as.
      std::fill(values.end() - size / shape.front(), values.end(), NAN);
      break;
    default:
      break;
  }
}

void RoundToTf32(Values& values) {
  constexpr uint32_t kDroppedBits = (1U << 13) - 1;
  for (double& value : values) {
    const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
    value = std::bit_cast<float>((bits + kDroppedBits / 2) & ~kDroppedBits);
  }
}

absl::Status RunInTf32(Device& device, const Problem& problem, const Run& healthy,
                       Kernel::Buffers buffers) {
  std::vector<Device::Memory> rounded;
  for (size_t i = 0; i < problem.inputs.size(); ++i) {
    const Operand& input = problem.inputs[i];
    if (input.type == DATA_TYPE_I32) continue;
    ASSIGN_OR_RETURN(rounded.emplace_back(), device.Allocate(BytesOf(input)));
    RETURN_IF_ERROR(Rewrite(device, input, buffers.inputs[i], rounded.back().get(), RoundToTf32));
    buffers.inputs[i] = rounded.back().get();
  }
  RETURN_IF_ERROR(healthy(buffers));
  return device.Finish();
}

absl::Status Strike(const wire::Fault& fault, Device& device, const Problem& problem,
                    const Operand& victim, const Run& healthy, const Kernel::Buffers& buffers) {
  // A real write to an address that nobody owns: a signal on a CPU, a sticky error on a GPU.
  if (fault.kind() == wire::Fault::STICKY_FAULT) return device.Signal(nullptr, 0);
  if (fault.kind() == wire::Fault::SILENT_TF32) return RunInTf32(device, problem, healthy, buffers);
  while (fault.kind() == wire::Fault::HANG) pause();
  RETURN_IF_ERROR(healthy(buffers));
  std::byte* const output = buffers.outputs[fault.output()];
  return Rewrite(device, victim, output, output,
                 [&](Values& values) { Spoil(fault, victim.shape, values); });
}

}  // namespace

absl::StatusOr<Kernel> FaultyBackend::Prepare(const Problem& problem) {
  ASSIGN_OR_RETURN(Kernel kernel, healthy_.Prepare(problem));
  for (const wire::Fault& fault : faults_) {
    if (fault.operation() != problem.index) continue;
    const Operand victim{problem.output_shapes[fault.output()], problem.inputs[0].type,
                         kernel.output_layouts[fault.output()]};
    kernel.run = [&device = device(), fault, problem, victim, healthy = std::move(kernel.run),
                  next_step = 0](const Kernel::Buffers& buffers) mutable {
      const int step = next_step++;
      if (fault.has_step() && fault.step() != step) return healthy(buffers);
      return Strike(fault, device, problem, victim, healthy, buffers);
    };
  }
  return kernel;
}

}  // namespace zooparity
