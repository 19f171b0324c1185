#ifndef ZOOPARITY_BACKENDS_CUDNN_ACTIVATION_H_
#define ZOOPARITY_BACKENDS_CUDNN_ACTIVATION_H_

#include <string>

#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {

// As a fused operation states it.
Activation Relu();
bool IsRelu(const Activation& activation);

absl::StatusOr<Owned<cudnnActivationDescriptor_t>> DescribeActivation(const Activation& activation);

// Of the kernel that ThenActivate adds.
std::string KernelNameOf(const Activation& activation);
// `y` has the layout and the type of `x`, and may be `x`.
absl::Status ThenActivate(KernelBuilder& kernel, const Activation& activation, const Memory& x,
                          const Memory& y);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_ACTIVATION_H_
