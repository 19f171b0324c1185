#ifndef ZOOPARITY_TESTS_SUPPORT_RANDOM_GRAPH_H_
#define ZOOPARITY_TESTS_SUPPORT_RANDOM_GRAPH_H_

#include <cstdint>

#include "models/graph/graph.h"

namespace zooparity {

// A small graph of layers drawn from all kinds, with awkward sizes and windows, and with branches.
Graph RandomGraph(uint64_t seed);

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_RANDOM_GRAPH_H_
