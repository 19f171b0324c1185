#include "models/graph/graph.h"

#include "absl/strings/ascii.h"

namespace zooparity {

std::string FamilyName(const Node& node) {
  if (!node.family.empty()) return node.family;
  switch (node.kind) {
    case NodeKind::kInput:
      return "input";
    case NodeKind::kConvolution:
      return "convolution";
    case NodeKind::kDense:
      return "dense";
    case NodeKind::kBatchNorm:
      return "batch_norm";
    case NodeKind::kRelu:
      return "relu";
    case NodeKind::kDropout:
      return "dropout";
    case NodeKind::kMaxPool:
      return "max_pool";
    case NodeKind::kAveragePool:
      return "average_pool";
    case NodeKind::kAdd:
    case NodeKind::kBroadcastAdd:
      return "add";
    case NodeKind::kConcat:
      return "concat";
    case NodeKind::kFlatten:
      return "flatten";
    case NodeKind::kSlice:
      return "slice";
    case NodeKind::kReshape:
      return "reshape";
    case NodeKind::kTranspose:
      return "transpose";
    case NodeKind::kMultiply:
      return "multiply";
    case NodeKind::kMatrixProduct:
      return "matrix_product";
    case NodeKind::kSoftmax:
      return "softmax";
    case NodeKind::kLogSoftmax:
      return "log_softmax";
    case NodeKind::kLrn:
      return "lrn";
    case NodeKind::kResample:
      return "resample";
    case NodeKind::kParameter:
      return "parameter";
    case NodeKind::kActivation:
      return absl::AsciiStrToLower(
          Activation::Function_Name(node.attributes.activation().function()));
  }
  return "unknown";
}

TensorKey InputKey(const Graph& graph, NodeId input) {
  return input == 0 ? ImagesKey()
                    : TensorKey(graph.nodes[input].name, v1::PHASE_UNSPECIFIED, "input");
}

int64_t CountTrainableParameters(const Graph& graph) {
  int64_t count = 0;
  for (const Node& node : graph.nodes) {
    for (const Parameter& parameter : node.parameters) {
      if (parameter.trainable) count += ElementCount(parameter.shape);
    }
  }
  return count;
}

}  // namespace zooparity
