#ifndef ZOOPARITY_BACKENDS_CUDNN_FORMULA_H_
#define ZOOPARITY_BACKENDS_CUDNN_FORMULA_H_

#include <string>
#include <vector>

#include "backends/cudnn/kernel_builder.h"

namespace zooparity::cudnn {

// `formula` is as Attributes.formula. The inputs have the layout of `y`, which may be one of them.
absl::Status ThenEvaluate(KernelBuilder& kernel, const std::string& formula,
                          const std::vector<Memory>& inputs, const Memory& y);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_FORMULA_H_
