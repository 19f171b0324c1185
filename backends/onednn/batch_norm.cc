#include <cmath>
#include <map>

#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

using Flags = dnnl::normalization_flags;
using Memory = KernelBuilder::Memory;

bool HasRelu(const KernelBuilder& kernel) { return HasFusedRelu(kernel.problem().operation); }

Flags FlagsOf(const KernelBuilder& kernel) {
  const Flags affine = Flags::use_scale | Flags::use_shift;
  return HasRelu(kernel) ? affine | Flags::fuse_norm_relu : affine;
}

float Epsilon(const KernelBuilder& kernel) {
  return static_cast<float>(kernel.problem().operation.attributes().epsilon());
}

void Training(KernelBuilder& kernel) {
  const Memory x = kernel.Input(0), gamma = kernel.Input(1);
  auto primitive = DescribeBatchNorm(dnnl::prop_kind::forward_training, x.desc, Epsilon(kernel),
                                     FlagsOf(kernel));
  kernel.Choose(primitive);
  std::map<int, Memory> arguments = {{DNNL_ARG_SRC, x},
                                     {DNNL_ARG_SCALE, gamma},
                                     {DNNL_ARG_SHIFT, kernel.Input(2)},
                                     {DNNL_ARG_DST, kernel.Output(0, x.desc)},
                                     {DNNL_ARG_MEAN, kernel.Output(1, gamma.desc)},
                                     {DNNL_ARG_VARIANCE, kernel.Output(2, gamma.desc)}};
  if (HasRelu(kernel)) arguments[DNNL_ARG_WORKSPACE] = kernel.Saved(primitive.workspace_desc());
  kernel.Run(primitive, arguments);
}

void Inference(KernelBuilder& kernel) {
  const Memory x = kernel.Input(0);
  kernel.Run(DescribeBatchNorm(dnnl::prop_kind::forward_inference, x.desc, Epsilon(kernel),
                               FlagsOf(kernel) | Flags::use_global_stats),
             {{DNNL_ARG_SRC, x},
              {DNNL_ARG_SCALE, kernel.Input(1)},
              {DNNL_ARG_SHIFT, kernel.Input(2)},
              {DNNL_ARG_MEAN, kernel.Input(3)},
              {DNNL_ARG_VARIANCE, kernel.Input(4)},
              {DNNL_ARG_DST, kernel.Output(0, x.desc)}});
}

void Backward(KernelBuilder& kernel) {
  const Memory x = kernel.Input(0), gamma = kernel.Input(2);
  const auto primitive = DescribeBatchNormBackward(x.desc, Epsilon(kernel), FlagsOf(kernel));
  std::map<int, Memory> arguments = {{DNNL_ARG_SRC, x},
                                     {DNNL_ARG_DIFF_DST, kernel.Input(1, x.desc)},
                                     {DNNL_ARG_SCALE, gamma},
                                     {DNNL_ARG_MEAN, kernel.Input(3)},
                                     {DNNL_ARG_VARIANCE, kernel.Input(4)},
                                     {DNNL_ARG_DIFF_SRC, kernel.Output(0, x.desc)},
                                     {DNNL_ARG_DIFF_SCALE, kernel.Output(1, gamma.desc)},
                                     {DNNL_ARG_DIFF_SHIFT, kernel.Output(2, gamma.desc)}};
  if (kBatchNormBackwardTakesShift) arguments[DNNL_ARG_SHIFT] = gamma;
  if (HasRelu(kernel)) arguments[DNNL_ARG_WORKSPACE] = kernel.Saved(primitive.workspace_desc());
  kernel.Run(primitive, arguments);
}

// The library leaves this to the frameworks.
void Fold(KernelBuilder& kernel) {
  const Shape& shape = kernel.input_shape(0);
  const Memory weight = kernel.Input(0, kernel.Plain(shape));
  kernel.Output(0, weight.desc);
  kernel.Output(1, kernel.Input(1).desc);
  kernel.Name("plain:fold");
  kernel.RunOnHost([weight, channels = shape[0], length = ElementCount(shape) / shape[0],
                    epsilon = Epsilon(kernel)](const Kernel::Buffers& buffers) {
    const auto input = [&](int index) {
      return reinterpret_cast<const float*>(buffers.inputs[index]);
    };
    const float *gamma = input(1), *beta = input(2), *mean = input(3), *variance = input(4);
    const auto* const from = static_cast<const float*>(weight.address(buffers));
    auto* const to = reinterpret_cast<float*>(buffers.outputs[0]);
    auto* const bias = reinterpret_cast<float*>(buffers.outputs[1]);
    for (int64_t c = 0; c < channels; ++c) {
      const float scale = gamma[c] / std::sqrt(variance[c] + epsilon);
      for (int64_t i = c * length; i < (c + 1) * length; ++i) to[i] = scale * from[i];
      bias[c] = scale * ((buffers.inputs.size() > 5 ? input(5)[c] : 0) - mean[c]) + beta[c];
    }
  });
}

}  // namespace

void AddBatchNorm(Table& table) {
  table.Add(BATCH_NORM_TRAINING, Training);
  table.Add(BATCH_NORM_INFERENCE, Inference);
  table.Add(BATCH_NORM_BACKWARD, Backward);
  table.Add(BATCH_NORM_RELU_TRAINING, Training);
  table.Add(BATCH_NORM_RELU_INFERENCE, Inference);
  table.Add(BATCH_NORM_RELU_BACKWARD, Backward);
  table.Add(FOLD_BATCH_NORM, Fold);
}

}  // namespace zooparity::onednn
