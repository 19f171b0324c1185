#ifndef ZOOPARITY_MODELS_GRAPH_LOSS_CHOICE_H_
#define ZOOPARITY_MODELS_GRAPH_LOSS_CHOICE_H_

#include "absl/status/status.h"
#include "models/graph/graph.h"

// A model's file says what it computes, and not what it is trained on.

namespace zooparity {

// It has one output, and that has a score for each class of each sample.
bool CouldClassify(const Graph& graph);

// It has one input, and those scores come from a layer with weights, or from a softmax. A
// backbone's features have the same shape, but come from a sum, a normalisation or another
// activation than ReLU.
bool EndsAsClassifier(const Graph& graph);

// Trains the first output on the cross-entropy, which takes the place of a last softmax. What is
// then not needed is dropped.
absl::Status UseCrossEntropy(Graph& graph);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_LOSS_CHOICE_H_
