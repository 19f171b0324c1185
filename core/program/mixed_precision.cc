#include "core/program/mixed_precision.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "core/program/operations.h"
#include "core/program/program.h"
#include "core/program/rewriter.h"

namespace zooparity {
namespace {

// The operations that may mask the scores of a softmax. A mask is too large for f16, and PyTorch's
// autocast also applies it in fp32.
std::set<int> MaskingOperations(const Program& step) {
  std::set<TensorId> scores;
  std::set<int> masking;
  for (int index = step.operations_size(); index-- > 0;) {
    const Operation& operation = step.operations(index);
    const Opcode opcode = operation.opcode();
    const bool may_mask = opcode == BROADCAST_ADD || opcode == FORMULA ||
                          (opcode == WEIGHTED_SUM && operation.inputs_size() > 1);
    const bool gives_scores = scores.contains(operation.outputs(0));
    if (gives_scores && may_mask) masking.insert(index);
    if (opcode == SOFTMAX ||
        (gives_scores && (may_mask || opcode == WEIGHTED_SUM || opcode == RESHAPE)))
      scores.insert(operation.inputs().begin(), operation.inputs().end());
  }
  return masking;
}

class Caster {
 public:
  Caster(Program step, DataType narrow, double loss_scale)
      : rewriter_(std::move(step)),
        narrow_(narrow),
        wide_(step_.tensors(step_.loss()).type()),
        loss_scale_(loss_scale) {}

  Program Cast() && {
    for (int index = 0; index < step_.operations_size(); ++index) Retype(index);
    return std::move(rewriter_).Finish();
  }

 private:
  bool RunsNarrow(int index) const {
    const Operation& operation = step_.operations(index);
    if (PhaseOf(step_, operation) == v1::PHASE_UPDATE || masking_.contains(index)) return false;
    if (const PrecisionClass own = InfoOf(operation).precision_class;
        own != PrecisionClass::kAsItsInputs)
      return own == PrecisionClass::kNarrow;
    const auto is_narrow = [&](TensorId id) { return step_.tensors(id).type() == narrow_; };
    // The two passes may share opaque state.
    if (operation.has_forward()) return is_narrow(step_.operations(operation.forward()).outputs(0));
    return std::ranges::any_of(operation.inputs(), is_narrow);
  }

  // A gradient with which the backward pass begins.
  bool IsFromLoss(TensorId id) const {
    const Tensor& tensor = step_.tensors(id);
    return tensor.layer() == kLossLayer && tensor.phase() != v1::PHASE_FORWARD;
  }

  void Retype(int index) {
    Operation& operation = *step_.mutable_operations(index);
    const DataType type = RunsNarrow(index) ? narrow_ : wide_;
    const v1::Phase phase = PhaseOf(step_, operation);
    const bool is_scaled =
        loss_scale_ != 1 && operation.layer() != kLossLayer &&
        (phase == v1::PHASE_BACKWARD_DATA || phase == v1::PHASE_BACKWARD_WEIGHTS);

    const std::vector<OperandInfo> inputs = InputsOf(operation), outputs = OutputsOf(operation);
    for (int input = 0; input < operation.inputs_size(); ++input) {
      const TensorId id = operation.inputs(input);
      if (!FormatOf(step_.tensors(id).type()).is_float() || IsOfNormalization(inputs[input].role))
        continue;
      double factor = 1;
      if (is_scaled && IsFromLoss(id)) factor = loss_scale_;
      if (!is_scaled && step_.tensors(id).has_scale()) factor = 1 / loss_scale_;
      operation.set_inputs(
          input, Converted(id, inputs[input].role == Role::kMask ? wide_ : type, factor, index));
    }
    for (int output = 0; output < operation.outputs_size(); ++output) {
      Tensor& tensor = *step_.mutable_tensors(operation.outputs(output));
      if (!IsOfNormalization(outputs[output].role)) tensor.set_type(type);
      if (is_scaled) tensor.set_scale(loss_scale_);
    }
  }

  // Each cast is made once, right before the first operation that needs it.
  TensorId Converted(TensorId id, DataType type, double factor, int reader) {
    const Tensor source = step_.tensors(id);
    if (source.type() == type && factor == 1) return id;
    const auto [known, is_new] = casts_.try_emplace({id, type, factor});
    if (!is_new) return known->second;

    const v1::Phase own = source.phase(), readers = PhaseOf(step_, step_.operations(reader));
    const v1::Phase phase = readers == v1::PHASE_UPDATE ? readers
                            : IsFromLoss(id) && readers != v1::PHASE_FORWARD
                                ? v1::PHASE_BACKWARD_DATA
                                : std::max(own, v1::PHASE_FORWARD);
    const std::string name =
        source.name() + (factor > 1 ? "_scaled" : "") + "_as_" + TypeName(type);
    known->second = rewriter_.AddTensor({source.layer(), phase, name}, id);
    Tensor& result = *step_.mutable_tensors(known->second);
    result.set_type(type);
    if (factor > 1) result.set_scale(factor);
    if (factor < 1) result.clear_scale();

    Operation cast;
    cast.set_opcode(CAST);
    cast.set_layer(source.layer());
    cast.set_family("cast");
    cast.add_inputs(id);
    cast.add_outputs(known->second);
    cast.mutable_attributes()->add_coefficients(factor);
    rewriter_.InsertBefore(reader, std::move(cast));
    return known->second;
  }

  Rewriter rewriter_;
  Program& step_ = rewriter_.program();
  const std::set<int> masking_ = MaskingOperations(step_);
  const DataType narrow_;
  const DataType wide_;
  const double loss_scale_;
  std::map<std::tuple<TensorId, DataType, double>, TensorId> casts_;
};

}  // namespace

Program InMixedPrecision(Program step, DataType narrow, double loss_scale) {
  return Caster(std::move(step), narrow, loss_scale).Cast();
}

}  // namespace zooparity
