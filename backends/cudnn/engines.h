#ifndef ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_
#define ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/cudnn/gpu.h"
#include "backends/cudnn/graph_api.h"

namespace zooparity::cudnn {

struct Geometry {
  Slides window;
  Nchw x;
  Nchw y;
  DataType type;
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

// The engines of one operation graph, less those that the side's settings rule out.
class Engines {
 public:
  Engines(const Gpu& gpu, GraphObject graph, const Geometry& geometry)
      : gpu_(gpu), graph_(std::move(graph)), geometry_(geometry) {}

  // The one that the side asked for, if it can do this operation; otherwise the first in the order
  // of cuDNN's heuristics. Never one chosen by timing or by free memory, which would change the
  // bits from run to run.
  absl::StatusOr<EnginePlan> Choose() const;
  // Each that can do this operation, with its default knobs.
  absl::StatusOr<std::vector<EnginePlan>> Usable() const;
  // Of those, the one whose number is in this name.
  absl::StatusOr<EnginePlan> Named(std::string_view name) const;

 private:
  // Unimplemented if none will do.
  absl::StatusOr<EnginePlan> FirstThatWorks(
      const absl::StatusOr<std::vector<GraphObject>>& configurations,
      std::string_view wanted) const;

  const Gpu& gpu_;
  const GraphObject graph_;
  const Geometry geometry_;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_
