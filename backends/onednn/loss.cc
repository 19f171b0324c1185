#include <algorithm>

#include "backends/onednn/kernel_builder.h"

// oneDNN has the log-softmax and its gradient; picking out the labels is left to its callers.

namespace zooparity::onednn {
namespace {

constexpr dnnl::algorithm kLogSoftmax = dnnl::algorithm::softmax_log;

const int32_t* Labels(const Kernel::Buffers& buffers) {
  return reinterpret_cast<const int32_t*>(buffers.inputs[1]);
}

void CrossEntropy(KernelBuilder& kernel) {
  const Nchw shape(kernel.input_shape(0));
  const Desc matrix = kernel.Tagged(kernel.input_shape(0), Tag::nc);
  const KernelBuilder::Memory log_probabilities = kernel.Output(0, matrix);
  const KernelBuilder::Memory loss = kernel.Output(1, kernel.Tagged({1}, Tag::x));
  kernel.Run(DescribeSoftmax(kLogSoftmax, matrix),
             {{DNNL_ARG_SRC, kernel.Input(0, matrix)}, {DNNL_ARG_DST, log_probabilities}});
  kernel.RunOnHost([=](const Kernel::Buffers& buffers) {
    const auto* values = static_cast<const float*>(log_probabilities.address(buffers));
    float sum = 0;
    for (int64_t n = 0; n < shape.n; ++n) sum -= values[shape.Index(n, Labels(buffers)[n])];
    *static_cast<float*>(loss.address(buffers)) = sum / static_cast<float>(shape.n);
  });
}

void CrossEntropyBackward(KernelBuilder& kernel) {
  const Nchw shape(kernel.input_shape(0));
  const Desc matrix = kernel.Tagged(kernel.input_shape(0), Tag::nc);
  const KernelBuilder::Memory gradient = kernel.Scratch(matrix);
  kernel.RunOnHost([=](const Kernel::Buffers& buffers) {
    auto* values = static_cast<float*>(gradient.address(buffers));
    std::fill_n(values, shape.n * shape.c, 0.0F);
    for (int64_t n = 0; n < shape.n; ++n) {
      values[shape.Index(n, Labels(buffers)[n])] = -1 / static_cast<float>(shape.n);
    }
  });
  kernel.Run(DescribeSoftmaxBackward(kLogSoftmax, matrix),
             {{DNNL_ARG_DST, kernel.Input(0, matrix)},
              {DNNL_ARG_DIFF_DST, gradient},
              {DNNL_ARG_DIFF_SRC, kernel.Output(0, matrix)}});
}

}  // namespace

void AddLosses(Table& table) {
  table.Add(CROSS_ENTROPY, CrossEntropy);
  table.Add(CROSS_ENTROPY_BACKWARD, CrossEntropyBackward);
}

}  // namespace zooparity::onednn
