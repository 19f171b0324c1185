#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_ZOO_WEIGHTS_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_ZOO_WEIGHTS_H_

#include <optional>

#include "models/formats/tensors/array.h"
#include "models/zoo/zoo.h"

namespace zooparity {

// Builds a model of the zoo with the weights of a file, under whichever framework's names fit it
// best. If `classes_are_open`, the file says how many there are.
absl::StatusOr<Graph> BuildWithWeights(const ZooModel& model, ModelSize size, bool classes_are_open,
                                       const std::string& file_name, const Arrays& arrays);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_ZOO_WEIGHTS_H_
