#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

using Flags = dnnl::normalization_flags;

Flags Affine() { return Flags::use_scale | Flags::use_shift; }

float Epsilon(const KernelBuilder& kernel) {
  return static_cast<float>(kernel.problem().operation.attributes().epsilon());
}

void Training(KernelBuilder& kernel) {
  const KernelBuilder::Memory x = kernel.Input(0), gamma = kernel.Input(1);
  kernel.Run(
      DescribeBatchNorm(dnnl::prop_kind::forward_training, x.desc, Epsilon(kernel), Affine()),
      {{DNNL_ARG_SRC, x},
       {DNNL_ARG_SCALE, gamma},
       {DNNL_ARG_SHIFT, kernel.Input(2)},
       {DNNL_ARG_DST, kernel.Output(0, x.desc)},
       {DNNL_ARG_MEAN, kernel.Output(1, gamma.desc)},
       {DNNL_ARG_VARIANCE, kernel.Output(2, gamma.desc)}});
}

void Inference(KernelBuilder& kernel) {
  const KernelBuilder::Memory x = kernel.Input(0);
  kernel.Run(DescribeBatchNorm(dnnl::prop_kind::forward_inference, x.desc, Epsilon(kernel),
                               Affine() | Flags::use_global_stats),
             {{DNNL_ARG_SRC, x},
              {DNNL_ARG_SCALE, kernel.Input(1)},
              {DNNL_ARG_SHIFT, kernel.Input(2)},
              {DNNL_ARG_MEAN, kernel.Input(3)},
              {DNNL_ARG_VARIANCE, kernel.Input(4)},
              {DNNL_ARG_DST, kernel.Output(0, x.desc)}});
}

void Backward(KernelBuilder& kernel) {
  const KernelBuilder::Memory x = kernel.Input(0), gamma = kernel.Input(2);
  kernel.Run(DescribeBatchNormBackward(x.desc, Epsilon(kernel), Affine()),
             {{DNNL_ARG_SRC, x},
              {DNNL_ARG_DIFF_DST, kernel.Input(1, x.desc)},
              {DNNL_ARG_SCALE, gamma},
              // No gradient depends on it, but version 2 counts it among the arguments.
              {DNNL_ARG_SHIFT, gamma},
              {DNNL_ARG_MEAN, kernel.Input(3)},
              {DNNL_ARG_VARIANCE, kernel.Input(4)},
              {DNNL_ARG_DIFF_SRC, kernel.Output(0, x.desc)},
              {DNNL_ARG_DIFF_SCALE, kernel.Output(1, gamma.desc)},
              {DNNL_ARG_DIFF_SHIFT, kernel.Output(2, gamma.desc)}});
}

}  // namespace

void AddBatchNorm(Table& table) {
  table.Add(BATCH_NORM_TRAINING, Training);
  table.Add(BATCH_NORM_INFERENCE, Inference);
  table.Add(BATCH_NORM_BACKWARD, Backward);
}

}  // namespace zooparity::onednn
