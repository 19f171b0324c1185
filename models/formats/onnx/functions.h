#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_FUNCTIONS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_FUNCTIONS_H_

#include "absl/status/status.h"
#include "onnx.pb.h"

namespace zooparity {

// Replaces each call of one of the model's local functions by that function's nodes, whose names
// then begin with the call's. Refuses recursion, and more nodes than a file may have.
absl::Status InlineFunctions(onnx::ModelProto& model);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_FUNCTIONS_H_
