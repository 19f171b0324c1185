#include "backends/faults/strike.h"

#include "core/base/status_macros.h"
#include "core/program/program.h"

namespace zooparity {
namespace {

// Takes the padding of a blocked layout from `original`.
absl::Status Upload(const Strike& strike, const Problem::Operand& operand,
                    const std::byte* original, const Values& values, std::byte* buffer) {
  ASSIGN_OR_RETURN(std::vector<std::byte> copy, strike.Download(operand, original));
  TensorView(operand.type, operand.shape, operand.layout, copy.data()).Write(values);
  RETURN_IF_ERROR(strike.device.Copy(copy.data(), buffer, copy.size()));
  return strike.device.Finish();
}

}  // namespace

size_t Strike::BytesOf(const Operand& operand) {
  return operand.layout.capacity() * SizeOf(operand.type);
}

Strike::Operand Strike::victim() const {
  return {problem.output_shapes[fault.output()], problem.output_types[fault.output()],
          healthy.output_layouts[fault.output()]};
}

absl::StatusOr<std::vector<std::byte>> Strike::Download(const Operand& operand,
                                                        const std::byte* buffer) const {
  std::vector<std::byte> copy(BytesOf(operand));
  RETURN_IF_ERROR(device.Copy(buffer, copy.data(), copy.size()));
  RETURN_IF_ERROR(device.Finish());
  return copy;
}

absl::StatusOr<Values> Strike::Read(const Operand& operand, const std::byte* buffer) const {
  ASSIGN_OR_RETURN(std::vector<std::byte> copy, Download(operand, buffer));
  return TensorView(operand.type, operand.shape, operand.layout, copy.data()).Read();
}

absl::Status Strike::RunOn(const Substitutes& substitutes) const {
  Kernel::Buffers changed = buffers;
  std::vector<Device::Memory> copies;
  for (const auto& [index, values] : substitutes) {
    const Operand& input = problem.inputs[index];
    ASSIGN_OR_RETURN(copies.emplace_back(), device.Allocate(BytesOf(input)));
    RETURN_IF_ERROR(Upload(*this, input, buffers.inputs[index], values, copies.back().get()));
    changed.inputs[index] = copies.back().get();
  }
  RETURN_IF_ERROR(healthy.run(changed));
  return device.Finish();
}

absl::Status Strike::RunThenSpoil(const std::function<void(Values&)>& spoil) const {
  RETURN_IF_ERROR(RunHealthy());
  ASSIGN_OR_RETURN(Values values, Read(victim(), victim_buffer()));
  spoil(values);
  return Upload(*this, victim(), victim_buffer(), values, victim_buffer());
}

}  // namespace zooparity
