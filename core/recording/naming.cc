#include "core/recording/naming.h"

#include "core/base/names.h"
#include "core/program/program.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

v1::Operand OperandOf(const Manifest& manifest, TensorId id) {
  const Tensor& tensor = manifest.program().tensors(id);
  v1::Operand operand;
  NameTensor(tensor, operand);
  *operand.mutable_shape() = tensor.shape();
  if (manifest.has_plan())
    operand.set_layout(LayoutName(ShapeOf(tensor), manifest.plan().buffers(id).layout()));
  return operand;
}

}  // namespace

v1::Finding FindingAt(const Manifest& manifest, int operation) {
  const Operation& found = manifest.program().operations(operation);
  v1::Finding finding;
  finding.set_operation(operation);
  finding.set_layer(found.layer());
  finding.set_phase(PhaseOf(manifest.program(), found));
  NameKernel(manifest, operation, finding);
  if (manifest.has_plan()) {
    const Implementation& implementation = manifest.plan().implementations(operation);
    finding.set_library_command(implementation.library_command());
    finding.set_source(Printable(implementation.source()));
    for (const v1::FusedOperation& stated : implementation.fused_operations()) {
      v1::FusedOperation& fused = *finding.add_fused_operations();
      fused.set_op(Printable(stated.op()));
      fused.set_layer(Printable(stated.layer()));
      fused.set_source(Printable(stated.source()));
    }
  }
  for (const TensorId id : found.inputs()) {
    if (manifest.program().tensors(id).origin() != ORIGIN_WITNESS)
      *finding.add_inputs() = OperandOf(manifest, id);
  }
  for (const TensorId id : found.outputs()) *finding.add_outputs() = OperandOf(manifest, id);
  return finding;
}

}  // namespace zooparity
