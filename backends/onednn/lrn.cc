#include <map>

#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

constexpr dnnl::algorithm kAcross = dnnl::algorithm::lrn_across_channels;

// Both passes describe the forward one alike, so they agree on its opaque workspace.
void Normalize(KernelBuilder& kernel) {
  const Lrn& lrn = kernel.problem().operation.attributes().lrn();
  const auto alpha = static_cast<float>(lrn.alpha()), beta = static_cast<float>(lrn.beta()),
             bias = static_cast<float>(lrn.bias());
  const KernelBuilder::Memory x = kernel.Input(0), result = kernel.Output(0, x.desc);
  auto forward = DescribeUnary<dnnl::lrn_forward>(kAcross, x.desc, lrn.size(), alpha, beta, bias);
  std::map<int, KernelBuilder::Memory> arguments = {{DNNL_ARG_SRC, x}};
  if (kernel.problem().operation.opcode() == LRN) {
    kernel.Choose(forward);
    if (forward.workspace_desc().get_size() > 0)
      arguments[DNNL_ARG_WORKSPACE] = kernel.Saved(forward.workspace_desc());
    arguments[DNNL_ARG_DST] = result;
    return kernel.Run(forward, arguments);
  }
  auto backward = DescribeUnaryBackward<dnnl::lrn_backward>(forward, kAcross, x.desc, lrn.size(),
                                                            alpha, beta, bias);
  kernel.Choose(backward);
  if (backward.workspace_desc().get_size() > 0)
    arguments[DNNL_ARG_WORKSPACE] = kernel.Saved(backward.workspace_desc());
  arguments[DNNL_ARG_DIFF_DST] = kernel.Input(2, x.desc);
  arguments[DNNL_ARG_DIFF_SRC] = result;
  kernel.Run(backward, arguments);
}

}  // namespace

void AddLrn(Table& table) {
  table.Add(LRN, Normalize);
  table.Add(LRN_BACKWARD, Normalize);
}

}  // namespace zooparity::onednn
