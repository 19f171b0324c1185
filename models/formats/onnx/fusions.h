#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_FUSIONS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_FUSIONS_H_

#include "onnx.pb.h"

namespace zooparity {

// An operator of our own. It draws a mask of the shape of its input, as stochastic depth does.
inline constexpr const char* kKeepMask = "zooparity.KeepMask";
// Another. It is true throughout each row, along `axis`, that minus infinity masks whole. That is
// where a softmax of its input would be NaN, had the mask not been made finite.
inline constexpr const char* kIsRowMasked = "zooparity.IsRowMasked";

// An exporter spells out what its opset lacks, where the framework ran one kernel. This turns the
// last node of each such formula into that operator: SiLU, hard swish, GELU, LRN, layer and RMS
// norm, a random mask. The others stay, for whatever else may read them.
void FuseFormulas(onnx::GraphProto& graph);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_FUSIONS_H_
