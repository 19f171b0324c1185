#include "models/graph/tied_gradients.h"

#include <map>
#include <string>

namespace zooparity {
namespace {

constexpr const char* kFamily = "tied_gradient";

// One copy of a tied weight. What it writes is part of the update, which is never in 16 bits.
struct Copy {
  TensorId Reshaped(TensorId tensor, const Shape& shape, const std::string& suffix) const {
    if (writer.shape(tensor) == shape) return tensor;
    return writer.Write({layer, kFamily}, RESHAPE, {tensor},
                        {{v1::PHASE_UPDATE, parameter.name + suffix, shape}})[0];
  }

  TensorId Transposed(TensorId tensor, int64_t rows, const std::string& suffix) const {
    const int64_t columns = ElementCount(parameter.shape) / rows;
    ProgramWriter::Site site{layer, kFamily};
    for (const int axis : {1, 0}) site.attributes.add_permutation(axis);
    return writer.Write(site, TRANSPOSE, {Reshaped(tensor, {rows, columns}, suffix + "_matrix")},
                        {{v1::PHASE_UPDATE, parameter.name + suffix, {columns, rows}}})[0];
  }

  // Its own gradient, in the order of the weight as it is stored.
  TensorId Contribution(const Shape& shape) const {
    const int64_t rows = parameter.transposed_rows, count = ElementCount(parameter.shape);
    return Reshaped(rows == 0 ? gradient : Transposed(gradient, count / rows, "_part_transposed"),
                    shape, "_part");
  }

  void Receive(TensorId sum) const {
    const int64_t rows = parameter.transposed_rows;
    gradient = Reshaped(rows == 0 ? sum : Transposed(sum, rows, "_sum_transposed"), parameter.shape,
                        "_sum_reshaped");
  }

  ProgramWriter& writer;
  const std::string& layer;
  const Parameter& parameter;
  TensorId& gradient;
};

}  // namespace

void SumTiedGradients(ProgramWriter& writer, const Graph& graph,
                      std::vector<std::vector<TensorId>>& gradients) {
  std::map<std::string, std::vector<Copy>> ties;
  for (size_t id = 0; id < graph.nodes.size(); ++id) {
    const Node& node = graph.nodes[id];
    for (size_t i = 0; i < gradients[id].size(); ++i) {
      const Parameter& parameter = node.parameters[i];
      if (!parameter.tie.empty())
        ties[parameter.tie].push_back({writer, node.name, parameter, gradients[id][i]});
    }
  }
  for (const auto& [name, copies] : ties) {
    const Copy& first = copies.front();
    std::vector<ProgramWriter::Term> terms;
    for (const Copy& copy : copies) terms.push_back({1, copy.Contribution(first.parameter.shape)});
    const TensorId sum = writer.WeightedSum({first.layer, kFamily}, v1::PHASE_UPDATE,
                                            first.parameter.name + "_sum", terms);
    for (const Copy& copy : copies) copy.Receive(sum);
  }
}

}  // namespace zooparity
