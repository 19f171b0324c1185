#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_SURVEY_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_SURVEY_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx.pb.h"

namespace zooparity {

// What of an ONNX graph is to be run, as far as that shows without any shape or value.
struct OnnxSurvey {
  // The first is the model's main one.
  std::vector<std::string> outputs;
  // Outputs that were left out because they are not of floating point.
  std::vector<std::string> integer_outputs;
  // Outputs that were left out because they cannot be computed.
  std::vector<std::string> dropped_outputs;
  // Those that the outputs need, each after the nodes that it reads.
  std::vector<const onnx::NodeProto*> nodes;
  // The tensors that they and the outputs read.
  std::set<std::string> needed;
  // The graph's inputs that are data, and neither weights nor settings, in order.
  std::vector<const onnx::ValueInfoProto*> data_inputs;
};

// Refuses a graph whose main output needs what is not supported, and then lists all of that.
// `given` names the inputs that the user has values for.
absl::StatusOr<OnnxSurvey> Survey(const onnx::GraphProto& graph,
                                  const std::set<std::string>& given = {});

bool IsOfIntegers(const onnx::ValueInfoProto& tensor);

// The node's own name, or else that of its first output.
std::string LayerNameOf(const onnx::NodeProto& node);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_SURVEY_H_
