#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_ROLES_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_ROLES_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "models/formats/lowering/lowering.h"
#include "onnx.pb.h"

namespace zooparity {

// ONNX does not say how its initializers are trained, but PyTorch's default exporter writes the
// module's signature into the metadata, and what it has folded each other initializer from.
struct OnnxRoles {
  struct Folded {
    std::string initializer;
    // Its values may come from this parameter, or only its shape or its type.
    std::string parameter;
    bool has_other_sources;
  };

  // By name. What was folded without any parameter counts as a buffer, and what stands in for a
  // parameter as one, unless it is a scalar.
  std::map<std::string, Declaration::Role> roles;
  std::vector<Folded> folded;
  // The parameters of which the file has no trace.
  std::set<std::string> absent;
};

// `graph` ends as it began.
OnnxRoles ReadRoles(onnx::GraphProto& graph);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_ROLES_H_
