#include "models/formats/tensors/zoo_weights.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/array_math.h"
#include "models/formats/tensors/weights.h"
#include "models/zoo/transformers_names.h"
#include "models/zoo/weight_names.h"

namespace zooparity {
namespace {

// Frameworks differ in these, as between a dense layer and a 1x1 convolution.
Shape WithoutUnitAxes(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

// Makes one layer, qkv, of each three that are called query, key and value.
Arrays WithProjectionsJoined(Arrays arrays) {
  std::vector<std::string> queries;
  for (const auto& [name, array] : arrays) {
    if (absl::StrContains(name, ".query.") && !array.shape.empty()) queries.push_back(name);
  }
  for (const std::string& query : queries) {
    const auto as = [&](const char* part) {
      return absl::StrReplaceAll(query, {{".query.", part}});
    };
    Shape shape = arrays.at(query).shape;
    std::vector<Array> parts;
    for (const std::string& name : {query, as(".key."), as(".value.")}) {
      if (arrays.contains(name) && arrays.at(name).shape == shape)
        parts.push_back(arrays.at(name).As(/*integral=*/false));
    }
    if (parts.size() != 3 || arrays.contains(as(".qkv."))) continue;
    shape[0] *= 3;
    for (const std::string& name : {query, as(".key."), as(".value.")}) arrays.erase(name);
    arrays.emplace(as(".qkv."), Joined(parts, 0, shape));
  }
  return arrays;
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
  canonical = WithProjectionsJoined(std::move(canonical));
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
    Node& node = graph.nodes[place.first];
    if (const std::optional<double> epsilon = EpsilonInTransformers(name);
        epsilon && node.opcode == LAYER_NORM)
      node.attributes.set_epsilon(*epsilon);
    Parameter& parameter = node.parameters[place.second];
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
