#ifndef ZOOPARITY_MODELS_ZOO_TOKENS_H_
#define ZOOPARITY_MODELS_ZOO_TOKENS_H_

#include <functional>
#include <string>

#include "models/zoo/stem.h"

// The layers that work on tokens. Those are the rows of a matrix, with one sample after another.

namespace zooparity {

// Each pixel becomes a token, and back.
NodeId TokensOf(GraphBuilder& graph, const std::string& name, NodeId maps);
NodeId MapsOf(GraphBuilder& graph, const std::string& name, NodeId tokens, const Shape& maps);

// A convolution whose windows of `size` tile the maps.
NodeId Patches(GraphBuilder& graph, const std::string& name, NodeId maps, int64_t channels,
               int64_t size);

// PREFIX.dense1 widens the tokens fourfold, and after a GELU, PREFIX.dense2 narrows them again.
NodeId Mlp(GraphBuilder& graph, const std::string& prefix, NodeId tokens);

// Self-attention within each run of `length` tokens, from PREFIX.qkv to PREFIX.projection. `bias`
// may add to the scores, which are a square matrix for each run and head.
NodeId SelfAttention(GraphBuilder& graph, const std::string& prefix, NodeId tokens, int64_t length,
                     int64_t heads, const std::function<NodeId(NodeId)>& bias = nullptr);

// A parameter that starts as PyTorch's tables of positions do.
NodeId Learned(GraphBuilder& graph, const std::string& name, const Shape& shape);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_TOKENS_H_
