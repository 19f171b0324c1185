#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {
namespace {

const char* NameOf(cudnnSoftmaxAlgorithm_t algorithm) {
  return algorithm == CUDNN_SOFTMAX_LOG ? "cudnn:log_softmax" : "cudnn:softmax";
}

template <cudnnSoftmaxAlgorithm_t kAlgorithm>
absl::Status Forward(KernelBuilder& kernel) {
  kernel.Name(NameOf(kAlgorithm));
  const Memory x = kernel.Input(0), y = kernel.Output(0, x.layout);
  ASSIGN_OR_RETURN(const auto images, x.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnSoftmaxForward, cudnn, kAlgorithm, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne,
                images.get(), x(buffers), &kZero, images.get(), y(buffers));
  });
  return absl::OkStatus();
}

template <cudnnSoftmaxAlgorithm_t kAlgorithm>
absl::Status Backward(KernelBuilder& kernel) {
  kernel.Name(NameOf(kAlgorithm));
  const Memory y = kernel.Input(0), dy = kernel.Input(1, y.layout), dx = kernel.Output(0, y.layout);
  ASSIGN_OR_RETURN(const auto images, y.Describe());
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnSoftmaxBackward, cudnn, kAlgorithm, CUDNN_SOFTMAX_MODE_CHANNEL, &kOne,
                images.get(), y(buffers), images.get(), dy(buffers), &kZero, images.get(),
                dx(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

void AddSoftmax(Table& table) {
  table.Add(SOFTMAX, Forward<CUDNN_SOFTMAX_ACCURATE>);
  table.Add(SOFTMAX_BACKWARD, Backward<CUDNN_SOFTMAX_ACCURATE>);
  table.Add(LOG_SOFTMAX, Forward<CUDNN_SOFTMAX_LOG>);
  table.Add(LOG_SOFTMAX_BACKWARD, Backward<CUDNN_SOFTMAX_LOG>);
}

}  // namespace zooparity::cudnn
