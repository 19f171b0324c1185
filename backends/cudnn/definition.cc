#include "backends/cudnn/definition.h"

namespace zooparity::cudnn {

BackendDefinition Definition(const decltype(BackendDefinition::create)& create) {
  return {
      .summary = "cuDNN and cuBLAS on an NVIDIA GPU",
      .options = WithRewritingOptions(
          "f32",
          {NumberOption("device", "the GPU's index", 0, 255),
           Swept(ChoiceOption("math", "tf32 lets tensor cores multiply with 10 mantissa bits",
                              {"fp32", "tf32"}),
                 {"tf32"}),
           ChoiceOption("deterministic", "use only engines that repeat their bits", {"off", "on"}),
           NumberOption("engine", "for the convolutions that it can do; the rest keep auto's", 0,
                        9999, {"auto", "fft", "winograd"}),
           NumberOption("workspace",
                        "the most MiB for a convolution's engine; auto is an eighth of the GPU's",
                        0, 1 << 20, {"auto"}),
           Swept(ChoiceOption("layout", "of images; auto is nchw, but nhwc with 16 bits or fusion",
                              {"auto", "nchw", "nhwc"}),
                 {"nchw", "nhwc"}),
           ChoiceOption("strict",
                        "no guard zone behind a buffer, so that compute-sanitizer sees the edge",
                        {"off", "on"}),
           LibraryOption()}),
      .switches = {"math", "deterministic"},
      .uses_gpu = true,
      .soname = "libcudnn.so.9",
      .symbol = "cudnnGetVersion",
      .create = create};
}

}  // namespace zooparity::cudnn
