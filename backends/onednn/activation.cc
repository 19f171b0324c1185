#include "backends/onednn/activation.h"

#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

using dnnl::algorithm;
using Memory = KernelBuilder::Memory;

auto DescribeForward(const Function& function, const Desc& data) {
  return DescribeUnary<dnnl::eltwise_forward>(*function.algorithm, data, function.alpha,
                                              function.beta);
}

// Version 2 has no hard sigmoid, so it clips a line.
constexpr Function kUnitClip = {algorithm::eltwise_clip_v2, "clip_v2", 0, 1};

Memory LineOf(KernelBuilder& kernel, float alpha, float beta, const Memory& x) {
  Memory line = kernel.Scratch(x.desc);
  kernel.Append(DescribeForward({algorithm::eltwise_linear, "linear", alpha, beta}, x.desc),
                {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, line}});
  return line;
}

void Forward(KernelBuilder& kernel) {
  Function function = FunctionOf(kernel.problem().operation);
  Memory x = kernel.Input(0);
  if (!function.algorithm) {
    x = LineOf(kernel, function.alpha, function.beta, x);
    function = kUnitClip;
  }
  kernel.Run(DescribeForward(function, x.desc),
             {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, kernel.Output(0, x.desc)}});
}

// The first input is y for ReLU, and otherwise x.
void Backward(KernelBuilder& kernel) {
  const Operation& operation = kernel.problem().operation;
  Function function = FunctionOf(operation);
  Memory data = kernel.Input(0), dy = kernel.Input(operation.inputs_size() - 1, data.desc);
  if (!function.algorithm) {
    data = LineOf(kernel, function.alpha, function.beta, data);
    dy = LineOf(kernel, function.alpha, 0, dy);
    function = kUnitClip;
  }
  kernel.Run(DescribeUnaryBackward<dnnl::eltwise_backward>(DescribeForward(function, data.desc),
                                                           *function.algorithm, data.desc,
                                                           function.alpha, function.beta),
             {{operation.opcode() == RELU_BACKWARD ? DNNL_ARG_DST : DNNL_ARG_SRC, data},
              {DNNL_ARG_DIFF_DST, dy},
              {DNNL_ARG_DIFF_SRC, kernel.Output(0, data.desc)}});
}

}  // namespace

Function FunctionOf(const Operation& operation) {
  const Activation& activation = operation.attributes().activation();
  const auto alpha = static_cast<float>(activation.alpha()),
             beta = static_cast<float>(activation.beta());
  switch (activation.function()) {
    case Activation::CLIP:
      return {algorithm::eltwise_clip_v2, "clip_v2", alpha, beta};
    case Activation::LEAKY_RELU:
      return {algorithm::eltwise_relu, "relu", alpha};
    case Activation::SIGMOID:
      return {algorithm::eltwise_logistic, "logistic"};
    case Activation::TANH:
      return {algorithm::eltwise_tanh, "tanh"};
    case Activation::SILU:
      return {algorithm::eltwise_swish, "swish", 1};
    case Activation::GELU:
      return {algorithm::eltwise_gelu_erf, "gelu_erf"};
    case Activation::GELU_TANH:
      return {algorithm::eltwise_gelu_tanh, "gelu_tanh"};
    case Activation::HARD_SIGMOID:
      return {kHardSigmoid, "hardsigmoid", alpha, beta};
    case Activation::HARD_SWISH:
      return {algorithm::eltwise_hardswish, "hardswish", 1.0F / 6, 0.5F};
    default:
      return {algorithm::eltwise_relu_use_dst_for_bwd, "relu_dst"};
  }
}

dnnl::post_ops ChainOf(const Operation& operation) {
  dnnl::post_ops chain;
  if (operation.attributes().has_addend()) chain.append_sum();
  if (!operation.attributes().has_activation()) return chain;
  Function function = FunctionOf(operation);
  if (!function.algorithm) {
    AppendEltwise(algorithm::eltwise_linear, function.alpha, function.beta, chain);
    function = kUnitClip;
  }
  AppendEltwise(*function.algorithm, function.alpha, function.beta, chain);
  return chain;
}

void AddActivations(Table& table) {
  table.Add(RELU, Forward);
  table.Add(RELU_BACKWARD, Backward);
  table.Add(ACTIVATION, Forward);
  table.Add(ACTIVATION_BACKWARD, Backward);
}

}  // namespace zooparity::onednn
