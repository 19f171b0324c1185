#include "core/program/rewriter.h"

namespace zooparity {

TensorId Rewriter::AddTensor(const TensorKey& key, TensorId like) {
  Tensor& tensor = *program_.add_tensors() = program_.tensors(like);
  const auto& [layer, phase, name] = key;
  tensor.set_layer(layer);
  tensor.set_phase(phase);
  tensor.set_name(name);
  tensor.set_origin(ORIGIN_COMPUTED);
  return program_.tensors_size() - 1;
}

Program Rewriter::Finish() && {
  RewriteOperations();
  DropUnusedTensors();
  return std::move(program_);
}

void Rewriter::RewriteOperations() {
  google::protobuf::RepeatedPtrField<Operation> old;
  old.Swap(program_.mutable_operations());
  std::vector<int> places(old.size());
  for (int index = 0; index < old.size(); ++index) {
    for (Operation& before : inserted_[index]) *program_.add_operations() = std::move(before);
    places[index] = program_.operations_size();
    std::optional<Operation> operation = std::move(old[index]);
    if (replaced_.contains(index)) {
      operation = replaced_[index];
    } else if (replaced_.contains(operation->forward())) {
      operation->clear_forward();
    }
    if (!operation) continue;
    if (operation->has_forward()) operation->set_forward(places[operation->forward()]);
    *program_.add_operations() = *std::move(operation);
  }
}

void Rewriter::DropUnusedTensors() {
  std::vector<bool> is_computed(program_.tensors_size());
  for (const Operation& operation : program_.operations()) {
    for (const TensorId id : operation.outputs()) is_computed[id] = true;
  }
  google::protobuf::RepeatedPtrField<Tensor> old;
  old.Swap(program_.mutable_tensors());
  std::vector<TensorId> ids(old.size());
  for (TensorId id = 0; id < old.size(); ++id) {
    ids[id] = program_.tensors_size();
    if (is_computed[id] || old[id].origin() != ORIGIN_COMPUTED)
      *program_.add_tensors() = std::move(old[id]);
  }

  for (Operation& operation : *program_.mutable_operations()) {
    for (TensorId& id : *operation.mutable_inputs()) id = ids[id];
    for (TensorId& id : *operation.mutable_outputs()) id = ids[id];
  }
  for (Carry& carry : *program_.mutable_carries()) {
    carry.set_state(ids[carry.state()]);
    carry.set_updated(ids[carry.updated()]);
  }
  for (ModelOutput& output : *program_.mutable_outputs()) output.set_tensor(ids[output.tensor()]);
  program_.set_logits(ids[program_.logits()]);
  program_.set_loss(ids[program_.loss()]);
}

}  // namespace zooparity
