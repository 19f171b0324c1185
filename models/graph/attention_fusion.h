#ifndef ZOOPARITY_MODELS_GRAPH_ATTENTION_FUSION_H_
#define ZOOPARITY_MODELS_GRAPH_ATTENTION_FUSION_H_

#include "models/graph/graph.h"

namespace zooparity {

// The family of a formula that tells, from the largest score of each row, whether a mask covers
// that row whole.
inline constexpr const char* kMaskedRows = "masked_rows";

// The same model with one ATTENTION for each two matrix products round a softmax. The scores may be
// scaled, and have one mask. It takes the name of the second product.
//
// The parts stay as they are if the softmax's weights are dropped out or read by anything else, or
// if training would change the mask.
Graph WithAttentionFused(Graph graph, v1::Mode mode);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_ATTENTION_FUSION_H_
