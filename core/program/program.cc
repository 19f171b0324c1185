#include "core/program/program.h"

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

v1::Phase PhaseOf(const Program& program, const Operation& operation) {
  return program.tensors(operation.outputs(0)).phase();
}

}  // namespace zooparity
