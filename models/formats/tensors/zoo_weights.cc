#include "models/formats/tensors/zoo_weights.h"

#include <algorithm>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/weights.h"
#include "models/zoo/weight_names.h"

namespace zooparity {
namespace {

// Frameworks differ in these, as between a dense layer and a 1x1 convolution.
Shape WithoutUnitAxes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

}  // namespace

absl::StatusOr<Graph> BuildWithWeights(const ZooModel& model, ModelSize size, bool classes_are_open,
                                       const std::string& file_name, const Arrays& arrays) {
  Arrays canonical;
  for (const auto& [name, array] : arrays) {
    if (!canonical.emplace(CanonicalWeightName(name), array).second) {
      return Refusal(file_name, ": holds the weights of more than one model: ", Quoted(name),
                     " has a twin");
    }
  }
  ASSIGN_OR_RETURN(Graph graph, model.Build(size));
  const WeightNames names =
      std::ranges::max(NamingsOf(model, graph), {}, [&](const WeightNames& naming) {
        return std::ranges::count_if(
            naming, [&](const auto& entry) { return canonical.contains(entry.second); });
      });
  Weights weights(file_name, std::move(canonical));
  // The last parameter is the head's, and its first axis counts the classes.
  if (const Array* head = weights.Find(names.rbegin()->second);
      classes_are_open && head != nullptr && !head->shape.empty() && head->size() > 0) {
    size.classes = head->shape[0];
    ASSIGN_OR_RETURN(graph, model.Build(size));
  }
  for (const auto& [place, name] : names) {
    Parameter& parameter = graph.nodes[place.first].parameters[place.second];
    const Array* const found = weights.Find(name);
    const bool fits =
        found != nullptr && WithoutUnitAxes(found->shape) == WithoutUnitAxes(parameter.shape);
    const std::optional<Array> array = weights.Take(name, fits ? found->shape : parameter.shape);
    if (array && !array->IsFinite())
      return Refusal(file_name, ": ", name, " holds NaN or infinity");
    if (array) parameter.values = array->floats;
  }
  RETURN_IF_ERROR(weights.Check());
  return graph;
}

}  // namespace zooparity
