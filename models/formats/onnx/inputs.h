#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_INPUTS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_INPUTS_H_

#include <string>
#include <vector>

#include "models/formats/onnx/survey.h"
#include "models/formats/tensors/array.h"

// The inputs that a file declares, and how a given batch fits them.

namespace zooparity {

// 0 for a length that the file leaves open.
Shape DeclaredShape(const onnx::ValueInfoProto& input);
std::string DescribeDeclared(const Shape& shape);

// In every axis but the batch.
bool SamplesFit(const Shape& declared, const Shape& shape);

// The inputs after the first that `given` leaves out. Refuses a batch with a spare tensor that
// would fit one of them, since that is probably misnamed.
absl::StatusOr<std::vector<std::string>> UnfedInputs(const onnx::GraphProto& graph,
                                                     const OnnxSurvey& survey, const Arrays& given);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_INPUTS_H_
