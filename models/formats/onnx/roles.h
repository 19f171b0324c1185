#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_ROLES_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_ROLES_H_

#include <map>
#include <string>

#include "models/formats/lowering/lowering.h"
#include "onnx.pb.h"

namespace zooparity {

using OnnxRoles = std::map<std::string, Declaration::Role>;

// Which initializers are parameters and which are buffers, by name. ONNX does not say, but
// PyTorch's default exporter writes the module's signature into the metadata. `graph` ends as it
// began.
OnnxRoles ReadRoles(onnx::GraphProto& graph);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_ROLES_H_
