#ifndef ZOOPARITY_MODELS_ZOO_TRANSFORMERS_NAMES_H_
#define ZOOPARITY_MODELS_ZOO_TRANSFORMERS_NAMES_H_

#include <optional>
#include <string>

#include "models/zoo/zoo.h"

// The zoo's models as Hugging Face's `transformers` saves its image classifiers.

namespace zooparity {

bool IsInTransformers(const ZooModel& model);

// As PathOf. The library has three layers where the zoo has one for queries, keys and values. Here
// they are called qkv.
std::string PathInTransformers(const ZooModel& model, const ZooLayer& layer);

// That of the layer norm whose gamma has this name, where it is not the zoo's.
std::optional<double> EpsilonInTransformers(const std::string& gamma);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_ZOO_TRANSFORMERS_NAMES_H_
