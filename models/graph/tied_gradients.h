#ifndef ZOOPARITY_MODELS_GRAPH_TIED_GRADIENTS_H_
#define ZOOPARITY_MODELS_GRAPH_TIED_GRADIENTS_H_

#include <vector>

#include "core/program/program_writer.h"
#include "models/graph/graph.h"

namespace zooparity {

// `gradients` has those of each node's first parameters. That of each copy of a tied weight is
// replaced by the sum over all its copies. See Parameter::tie.
void SumTiedGradients(ProgramWriter& writer, const Graph& graph,
                      std::vector<std::vector<TensorId>>& gradients);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_TIED_GRADIENTS_H_
