#include <algorithm>
#include <cmath>
#include <vector>

#include "backends/reference/families.h"

// Each is its parts, one after the other.
namespace zooparity::reference {
namespace {

void Compute(Opcode opcode, const Call& call) { AllKernels().Find(opcode).value()(call); }

void InPlace(Opcode opcode, const Call& call) {
  const Output& y = call.outputs[0];
  Compute(opcode, {call.operation, {{y.shape, y.values}}, {y}});
}

void Convolution(const Call& call) {
  const Attributes& attributes = call.operation.attributes();
  Call plain = call;
  if (attributes.has_addend()) {
    std::ranges::copy(call.inputs[2].values, call.outputs[0].values.begin());
    plain.inputs.erase(plain.inputs.begin() + 2);
  }
  Compute(CONVOLUTION, plain);
  if (attributes.has_activation()) InPlace(ACTIVATION, call);
}

void Fold(const Call& call) {
  const Input &weight = call.inputs[0], &gamma = call.inputs[1], &beta = call.inputs[2],
              &mean = call.inputs[3], &variance = call.inputs[4];
  const int64_t length = weight.size() / gamma.size();
  for (int64_t c = 0; c < gamma.size(); ++c) {
    const double scale = gamma[c] / std::sqrt(variance[c] + call.operation.attributes().epsilon());
    for (int64_t i = c * length; i < (c + 1) * length; ++i) call.outputs[0][i] = scale * weight[i];
    const double bias = call.inputs.size() > 5 ? call.inputs[5][c] : 0;
    call.outputs[1][c] = scale * (bias - mean[c]) + beta[c];
  }
}

template <Opcode kBatchNorm>
void NormalizeAndRectify(const Call& call) {
  Compute(kBatchNorm, call);
  InPlace(RELU, call);
}

void RectifiedGradients(const Call& call) {
  const Input &dy = call.inputs[1], &y = call.inputs[5];
  std::vector<double> passed(dy.size());
  Compute(RELU_BACKWARD, {call.operation, {y, dy}, {{dy.shape, passed}}});
  Call plain = call;
  plain.inputs[1].values = passed;
  Compute(BATCH_NORM_BACKWARD, plain);
}

}  // namespace

void AddFusions(Table& table) {
  table.Add(FUSED_CONVOLUTION, Convolution);
  table.Add(FOLD_BATCH_NORM, Fold);
  table.Add(BATCH_NORM_RELU_TRAINING, NormalizeAndRectify<BATCH_NORM_TRAINING>);
  table.Add(BATCH_NORM_RELU_INFERENCE, NormalizeAndRectify<BATCH_NORM_INFERENCE>);
  table.Add(BATCH_NORM_RELU_BACKWARD, RectifiedGradients);
}

}  // namespace zooparity::reference
