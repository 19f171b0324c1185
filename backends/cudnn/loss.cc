#include "backends/cudnn/kernel_builder.h"
#include "backends/cudnn/kernels.h"
#include "core/recording/layout.h"

// cuDNN has the log-softmax and its gradient; picking out the labels is left to its callers.

namespace zooparity::cudnn {
namespace {

constexpr const char* kName = "cudnn:log_softmax";

const int32_t* Labels(const Buffers& buffers) {
  return reinterpret_cast<const int32_t*>(buffers.inputs[1]);
}

absl::Status CrossEntropy(KernelBuilder& kernel) {
  kernel.Name(kName);
  const Memory logits = kernel.Input(0), log_probabilities = kernel.Output(0, logits.layout);
  const Memory loss = kernel.Output(1, RowMajor({1}));
  ASSIGN_OR_RETURN(const auto matrix, logits.Describe());
  kernel.Then([=, &gpu = kernel.gpu()](const Buffers& buffers) {
    RETURN_IF_ERROR(CALL(cudnnSoftmaxForward, gpu.cudnn(), CUDNN_SOFTMAX_LOG,
                         CUDNN_SOFTMAX_MODE_INSTANCE, &kOne, matrix.get(), logits(buffers), &kZero,
                         matrix.get(), log_probabilities(buffers)));
    return CALL(LaunchLabelLoss, gpu.stream(), log_probabilities.Floats(buffers), Labels(buffers),
                logits.shape[0], logits.shape[1], loss.Floats(buffers));
  });
  return absl::OkStatus();
}

absl::Status CrossEntropyBackward(KernelBuilder& kernel) {
  kernel.Name(kName);
  const Memory log_probabilities = kernel.Input(0),
               dlogits = kernel.Output(0, log_probabilities.layout);
  const Memory gradient = kernel.Scratch(dlogits.shape, dlogits.layout);
  ASSIGN_OR_RETURN(const auto matrix, dlogits.Describe());
  kernel.Then([=, &gpu = kernel.gpu()](const Buffers& buffers) {
    RETURN_IF_ERROR(CALL(LaunchLabelLossBackward, gpu.stream(), Labels(buffers), dlogits.shape[0],
                         dlogits.shape[1], gradient.Floats(buffers)));
    return CALL(cudnnSoftmaxBackward, gpu.cudnn(), CUDNN_SOFTMAX_LOG, CUDNN_SOFTMAX_MODE_INSTANCE,
                &kOne, matrix.get(), log_probabilities(buffers), matrix.get(), gradient(buffers),
                &kZero, matrix.get(), dlogits(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddLosses(Table& table) {
  table.Add(CROSS_ENTROPY, CrossEntropy);
  table.Add(CROSS_ENTROPY_BACKWARD, CrossEntropyBackward);
}

}  // namespace zooparity::cudnn
