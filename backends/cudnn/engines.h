#ifndef ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_
#define ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_

#include <string>

#include "backends/cudnn/gpu.h"
#include "backends/cudnn/graph_api.h"

namespace zooparity::cudnn {

struct Geometry {
  Slides window;
  Nchw x;
  Nchw y;
  bool is_weight_gradient;
};

struct EnginePlan {
  GraphObject plan;
  // The engine's number, which holds within one cuDNN version, and its numerical notes.
  std::string name;
  v1::Precision precision;
  Algorithm algorithm;
  int64_t workspace_bytes;
};

// The engine that the side asked for, if it can do this operation; otherwise the first in the order
// of cuDNN's heuristics that the side's settings allow. Never one chosen by timing or by free
// memory, which would change the bits from run to run.
absl::StatusOr<EnginePlan> ChooseEngine(const Gpu& gpu, const GraphObject& operation,
                                        const Geometry& geometry);

// Each engine that the side's settings allow and that can do this operation, with its default
// knobs.
absl::StatusOr<std::vector<EnginePlan>> UsableEngines(const Gpu& gpu, const GraphObject& operation,
                                                      const Geometry& geometry);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_
