#include "core/program/fusion.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/program/program.h"
#include "core/program/rewriter.h"
#include "core/program/shape.h"

namespace zooparity {
namespace {

class Fuser {
 public:
  explicit Fuser(Program step) : rewriter_(std::move(step)), readers_(step_.tensors_size()) {
    for (int index = 0; index < step_.operations_size(); ++index) {
      for (const TensorId id : step_.operations(index).inputs()) readers_[id].push_back(index);
    }
    for (const ModelOutput& output : step_.outputs()) readers_[output.tensor()].clear();
  }

  Program Fuse() && {
    for (int index = 0; index < step_.operations_size(); ++index) {
      if (is_taken_[index]) continue;
      const Opcode opcode = step_.operations(index).opcode();
      // A convolution may also be the gradient of a transposed one.
      if (opcode == CONVOLUTION && !step_.operations(index).has_forward()) FuseConvolution(index);
      if (opcode == BATCH_NORM_TRAINING || opcode == BATCH_NORM_INFERENCE) FuseBatchNorm(index);
      if (opcode == RELU_BACKWARD) FuseBatchNormGradient(index);
    }
    return std::move(rewriter_).Finish();
  }

 private:
  // A fused operation as it grows. It takes the place of its last part, by when all its operands
  // exist.
  struct Chain {
    Operation operation;
    std::vector<int> parts;
  };

  Chain Begin(int index) const {
    Chain chain{step_.operations(index), {index}};
    chain.operation.add_fused_layers(chain.operation.layer());
    return chain;
  }

  // The operation that alone reads the chain's result, if it is of this kind.
  const Operation* Next(const Chain& chain, Opcode opcode) const {
    const std::vector<int>& readers = readers_[chain.operation.outputs(0)];
    if (readers.size() != 1 || is_taken_[readers[0]]) return nullptr;
    const Operation& reader = step_.operations(readers[0]);
    return reader.opcode() == opcode ? &reader : nullptr;
  }

  void Extend(Chain& chain) {
    const int index = readers_[chain.operation.outputs(0)][0];
    const Operation& next = step_.operations(index);
    is_taken_[index] = true;
    chain.parts.push_back(index);
    chain.operation.set_outputs(0, next.outputs(0));
    chain.operation.set_layer(next.layer());
    chain.operation.add_fused_layers(next.layer());
    absl::StrAppend(chain.operation.mutable_family(), "+", next.family());
  }

  void End(Chain chain) {
    if (chain.parts.size() == 1) return;
    for (const int part : chain.parts) rewriter_.Remove(part);
    rewriter_.Replace(chain.parts.back(), std::move(chain.operation));
  }

  void FuseConvolution(int index) {
    Chain chain = Begin(index);
    Operation& fused = chain.operation;
    if (const Operation* norm = Next(chain, BATCH_NORM_INFERENCE)) {
      Fold(*norm, index, fused);
      Extend(chain);
    }
    if (const Operation* sum = Next(chain, WEIGHTED_SUM); sum != nullptr && IsResidual(*sum)) {
      fused.add_inputs(sum->inputs(sum->inputs(0) == fused.outputs(0) ? 1 : 0));
      // The bias stays last.
      fused.mutable_inputs()->SwapElements(2, fused.inputs_size() - 1);
      fused.mutable_attributes()->set_has_addend(true);
      Extend(chain);
    }
    if (Next(chain, RELU) != nullptr) {
      fused.mutable_attributes()->mutable_activation()->set_function(Activation::LEAKY_RELU);
      Extend(chain);
    } else if (const Operation* activation = Next(chain, ACTIVATION)) {
      *fused.mutable_attributes()->mutable_activation() = activation->attributes().activation();
      Extend(chain);
    }
    if (fused.attributes().has_addend() || fused.attributes().has_activation())
      fused.set_opcode(FUSED_CONVOLUTION);
    End(std::move(chain));
  }

  static bool IsResidual(const Operation& sum) {
    return std::ranges::equal(sum.attributes().coefficients(), std::vector{1.0, 1.0});
  }

  // Gives `convolution` the weight and the bias that take the batch norm in.
  void Fold(const Operation& norm, int index, Operation& convolution) {
    Operation fold = norm;
    fold.set_opcode(FOLD_BATCH_NORM);
    fold.set_family("fold_batch_norm");
    fold.set_inputs(0, convolution.inputs(1));
    if (convolution.inputs_size() > 2) fold.add_inputs(convolution.inputs(2));
    fold.clear_outputs();
    for (const auto& [name, like] :
         {std::pair("folded_weight", fold.inputs(0)), {"folded_bias", fold.inputs(1)}})
      fold.add_outputs(rewriter_.AddTensor({norm.layer(), v1::PHASE_FORWARD, name}, like));
    convolution.mutable_inputs()->Truncate(1);
    convolution.mutable_inputs()->Add(fold.outputs().begin(), fold.outputs().end());
    rewriter_.InsertBefore(index, std::move(fold));
  }

  void FuseBatchNorm(int index) {
    Chain chain = Begin(index);
    if (Next(chain, RELU) == nullptr) return;
    Extend(chain);
    chain.operation.set_opcode(chain.operation.opcode() == BATCH_NORM_TRAINING
                                   ? BATCH_NORM_RELU_TRAINING
                                   : BATCH_NORM_RELU_INFERENCE);
    fused_relus_.insert(chain.parts.back());
    End(std::move(chain));
  }

  void FuseBatchNormGradient(int index) {
    const Operation& relu = step_.operations(index);
    Chain chain = Begin(index);
    const Operation* const norm = Next(chain, BATCH_NORM_BACKWARD);
    if (norm == nullptr || !fused_relus_.contains(relu.forward())) return;
    Extend(chain);
    chain.operation = *norm;
    Operation& fused = chain.operation;
    fused.set_opcode(BATCH_NORM_RELU_BACKWARD);
    fused.set_family(absl::StrCat(norm->family(), "+", relu.family()));
    fused.add_fused_layers(norm->layer());
    fused.add_fused_layers(relu.layer());
    fused.set_inputs(1, relu.inputs(1));
    fused.add_inputs(relu.inputs(0));
    fused.add_inputs(step_.operations(norm->forward()).inputs(2));
    // That is where the forward kernel went.
    fused.set_forward(relu.forward());
    End(std::move(chain));
  }

  Rewriter rewriter_;
  const Program& step_ = rewriter_.program();
  // By tensor. One of the model's outputs has none, since it has to stay.
  std::vector<std::vector<int>> readers_;
  std::vector<bool> is_taken_ = std::vector<bool>(step_.operations_size());
  // The ReLUs that went into a batch norm.
  std::set<int> fused_relus_;
};

}  // namespace

Program Fused(Program step) { return Fuser(std::move(step)).Fuse(); }

}  // namespace zooparity
