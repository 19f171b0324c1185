#ifndef ZOOPARITY_CORE_RECORDING_NAMING_H_
#define ZOOPARITY_CORE_RECORDING_NAMING_H_

#include "zooparity/program.pb.h"

// Sets the fields of a report that say which tensor or operation is meant.

namespace zooparity {

template <typename Message>
void NameTensor(const Tensor& tensor, Message& message) {
  message.set_layer(tensor.layer());
  message.set_phase(tensor.phase());
  message.set_tensor(tensor.name());
}

template <typename Message>
void NameKernel(const Manifest& manifest, int operation, Message& message) {
  message.set_op(manifest.program().operations(operation).family());
  *message.mutable_fused_layers() = manifest.program().operations(operation).fused_layers();
  if (manifest.has_plan())
    message.set_implementation(manifest.plan().implementations(operation).name());
}

// A finding about a whole operation, with its operands. Without a plan they have no layouts.
v1::Finding FindingAt(const Manifest& manifest, int operation);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_RECORDING_NAMING_H_
