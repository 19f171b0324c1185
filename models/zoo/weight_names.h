#ifndef ZOOPARITY_MODELS_ZOO_WEIGHT_NAMES_H_
#define ZOOPARITY_MODELS_ZOO_WEIGHT_NAMES_H_

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "models/zoo/zoo.h"

// What the frameworks call the parameters of the zoo's models.

namespace zooparity {

// By node and parameter.
using WeightNames = std::map<std::pair<NodeId, int>, std::string>;

// One for each way of naming that the model has: Gluon's export, with the model's prefix taken off;
// Gluon's save_parameters; torchvision; timm; transformers. `graph` is one of `model`.
std::vector<WeightNames> NamingsOf(const ZooModel& model, const Graph& graph);

// Takes off what a wrapper, a checkpoint or Gluon puts before a name, and brings the names of old
// releases up to date.
std::string CanonicalWeightName(const std::string& name);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_WEIGHT_NAMES_H_
