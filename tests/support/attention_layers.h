#ifndef ZOOPARITY_TESTS_SUPPORT_ATTENTION_LAYERS_H_
#define ZOOPARITY_TESTS_SUPPORT_ATTENTION_LAYERS_H_

#include <string>

#include "models/graph/graph_builder.h"

namespace zooparity {

// A fixed bias, with a third of it as low as an imported mask is. No row is masked whole.
Parameter MaskOf(const Shape& shape);

// As an exporter writes it. x has samples, heads, positions and features.
NodeId SpeltOutAttention(GraphBuilder& graph, const std::string& name, NodeId x, bool is_masked);

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_ATTENTION_LAYERS_H_
