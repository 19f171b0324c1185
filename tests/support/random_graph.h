#ifndef ZOOPARITY_TESTS_SUPPORT_RANDOM_GRAPH_H_
#define ZOOPARITY_TESTS_SUPPORT_RANDOM_GRAPH_H_

#include <cstdint>

#include "models/graph/graph.h"

namespace zooparity {

// A small graph of layers with awkward sizes and windows, and with branches. The recent kinds are
// those of transformers, U-Nets and video networks.
Graph RandomGraph(uint64_t seed, bool has_recent_kinds = false);

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_RANDOM_GRAPH_H_
