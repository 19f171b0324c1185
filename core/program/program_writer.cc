#include "core/program/program_writer.h"

namespace zooparity {
namespace {

TensorId Carried(TensorId state, TensorId updated, Program& program) {
  Carry& carry = *program.add_carries();
  carry.set_state(state);
  carry.set_updated(updated);
  return updated;
}

}  // namespace

ProgramWriter::ProgramWriter(DataType type) : type_(type) {
  program_.set_format_version(kProgramFormatVersion);
}

TensorId ProgramWriter::Given(const TensorKey& key, const Shape& shape, Origin origin) {
  const auto& [layer, phase, name] = key;
  Tensor& tensor = *program_.add_tensors();
  tensor.set_layer(layer);
  tensor.set_phase(phase);
  tensor.set_name(name);
  tensor.set_type(type_);
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.set_origin(origin);
  return program_.tensors_size() - 1;
}

TensorId ProgramWriter::GivenLabels(int64_t batch) {
  const TensorId labels = Given(LabelsKey(), {batch}, ORIGIN_BATCH);
  program_.mutable_tensors(labels)->set_type(DATA_TYPE_I32);
  return labels;
}

std::vector<TensorId> ProgramWriter::Write(const Site& site, Opcode opcode,
                                           const std::vector<TensorId>& inputs,
                                           const std::vector<Output>& outputs) {
  Operation& operation = *program_.add_operations();
  operation.set_opcode(opcode);
  operation.set_layer(site.layer);
  operation.set_family(site.family);
  *operation.mutable_attributes() = site.attributes;
  if (site.forward) operation.set_forward(*site.forward);
  operation.mutable_fused_layers()->Assign(site.fused_layers.begin(), site.fused_layers.end());
  operation.mutable_inputs()->Assign(inputs.begin(), inputs.end());
  for (const Output& output : outputs) {
    operation.add_outputs(
        Given({site.layer, output.phase, output.name}, output.shape, ORIGIN_COMPUTED));
  }
  return {operation.outputs().begin(), operation.outputs().end()};
}

TensorId ProgramWriter::WeightedSum(const Site& site, v1::Phase phase, const std::string& name,
                                    const std::vector<Term>& terms) {
  Site sum{site.layer, site.family};
  std::vector<TensorId> inputs;
  for (const Term& term : terms) {
    if (term.coefficient == 0 && !inputs.empty()) continue;
    sum.attributes.add_coefficients(term.coefficient);
    inputs.push_back(term.tensor);
  }
  return Write(sum, WEIGHTED_SUM, inputs, {{phase, name, shape(inputs.front())}}).front();
}

TensorId ProgramWriter::Update(const Site& site, const std::vector<Term>& terms) {
  const TensorId state = terms.front().tensor;
  const std::string name = program_.tensors(state).name();
  return Carried(state, WeightedSum(site, v1::PHASE_UPDATE, name, terms), program_);
}

TensorId ProgramWriter::Update(const Site& site, Opcode opcode,
                               const std::vector<TensorId>& inputs) {
  const TensorId state = inputs.front();
  const Output output{v1::PHASE_UPDATE, program_.tensors(state).name(), shape(state)};
  return Carried(state, Write(site, opcode, inputs, {output}).front(), program_);
}

}  // namespace zooparity
