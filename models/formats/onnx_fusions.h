#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_FUSIONS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_FUSIONS_H_

#include "onnx.pb.h"

namespace zooparity {

// An exporter spells out an activation that its opset lacks, where the framework ran one kernel.
// This turns the last node of each such formula into that activation: SiLU, hard swish and GELU.
// The others stay, for whatever else may read them.
void FuseActivations(onnx::GraphProto& graph);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_FUSIONS_H_
