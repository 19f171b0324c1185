#ifndef ZOOPARITY_BACKENDS_ONEDNN_ATTENTION_GRAPH_H_
#define ZOOPARITY_BACKENDS_ONEDNN_ATTENTION_GRAPH_H_

#include <map>

#include "backends/onednn/kernel_builder.h"
#include "core/program/operations.h"

namespace zooparity::onednn {

// Row-major, and all of four axes.
using AttentionOperands = std::map<Role, KernelBuilder::Memory>;

// The library's graph API recognises attention by the pattern of its operations. Returns false if
// this build lacks that API or does not take the pattern as one partition. The forward pass
// leaves kLogSum unwritten.
bool RunAttentionGraph(KernelBuilder& kernel, const AttentionOperands& operands, float scale);

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_ATTENTION_GRAPH_H_
