#include "core/program/program.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"

namespace zooparity {

TensorKey KeyOf(const Tensor& tensor) { return {tensor.layer(), tensor.phase(), tensor.name()}; }

TensorId BaseOf(const Program& program, TensorId id) {
  return program.tensors(id).has_base() ? program.tensors(id).base() : id;
}

TensorKey ImagesKey() { return {"data", v1::PHASE_UNSPECIFIED, "images"}; }

TensorKey LabelsKey() { return {"data", v1::PHASE_UNSPECIFIED, "labels"}; }

TensorKey MaskKey(const std::string& layer) { return {layer, v1::PHASE_UNSPECIFIED, "mask"}; }

TensorKey OutputGradientKey(int output) {
  return {kLossLayer, v1::PHASE_UNSPECIFIED, "output" + std::to_string(output) + "_gradient"};
}

int64_t SizeOf(DataType type) {
  if (Has16Bits(type)) return 2;
  return type == DATA_TYPE_F64 ? 8 : 4;
}

std::string TypeName(DataType type) {
  return absl::AsciiStrToLower(absl::StripPrefix(DataType_Name(type), "DATA_TYPE_"));
}

bool IsLabels(const Program& program, TensorId id) {
  return std::ranges::any_of(program.operations(), [&](const Operation& operation) {
    return (operation.opcode() == CROSS_ENTROPY || operation.opcode() == CROSS_ENTROPY_BACKWARD) &&
           operation.inputs(1) == id;
  });
}

v1::Phase PhaseOf(const Program& program, const Operation& operation) {
  return program.tensors(operation.outputs(0)).phase();
}

}  // namespace zooparity
