#ifndef ZOOPARITY_BACKENDS_ONEDNN_ACTIVATION_H_
#define ZOOPARITY_BACKENDS_ONEDNN_ACTIVATION_H_

#include <optional>

#include "backends/onednn/api.h"
#include "zooparity/program.pb.h"

namespace zooparity::onednn {

// ReLU or another activation, as the eltwise primitive and benchdnn know it.
struct Function {
  // Absent where this version of the library lacks it.
  std::optional<dnnl::algorithm> algorithm;
  const char* name;
  float alpha = 0;
  float beta = 0;
};

Function FunctionOf(const Operation& operation);

// What a fused convolution does after its sum of products.
dnnl::post_ops ChainOf(const Operation& operation);

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_ACTIVATION_H_
