#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

template <dnnl::algorithm kAlgorithm>
void Forward(KernelBuilder& kernel) {
  const KernelBuilder::Memory x = kernel.Input(0);
  kernel.Run(DescribeSoftmax(kAlgorithm, x.desc),
             {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, kernel.Output(0, x.desc)}});
}

template <dnnl::algorithm kAlgorithm>
void Backward(KernelBuilder& kernel) {
  const KernelBuilder::Memory y = kernel.Input(0);
  kernel.Run(DescribeSoftmaxBackward(kAlgorithm, y.desc),
             {{DNNL_ARG_DST, y},
              {DNNL_ARG_DIFF_DST, kernel.Input(1, y.desc)},
              {DNNL_ARG_DIFF_SRC, kernel.Output(0, y.desc)}});
}

}  // namespace

void AddSoftmax(Table& table) {
  table.Add(SOFTMAX, Forward<dnnl::algorithm::softmax_accurate>);
  table.Add(SOFTMAX_BACKWARD, Backward<dnnl::algorithm::softmax_accurate>);
  table.Add(LOG_SOFTMAX, Forward<dnnl::algorithm::softmax_log>);
  table.Add(LOG_SOFTMAX_BACKWARD, Backward<dnnl::algorithm::softmax_log>);
}

}  // namespace zooparity::onednn
