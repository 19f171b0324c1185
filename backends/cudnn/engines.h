#ifndef ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_
#define ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/cudnn/gpu.h"
#include "backends/cudnn/operation_graph.h"

namespace zooparity::cudnn {

struct EnginePlan {
  GraphObject plan;
  // The engine's number, which holds within one cuDNN version, and its numerical notes.
  std::string name;
  DataType factors;
  Algorithm algorithm;
  int64_t workspace_bytes;
};

// The engines of one operation graph, less those that the side's settings rule out, those that need
// more workspace than it allows, and those whose plan cannot be built.
class Engines {
 public:
  // `graph` is what `operations` finalized to. They compute in this type, and `window` is
  // that of their convolution, if they have one.
  Engines(Gpu& gpu, const OperationGraph& operations, GraphObject graph, const Slides& window,
          DataType type)
      : gpu_(gpu),
        operations_(operations),
        graph_(std::move(graph)),
        window_(window),
        type_(type) {}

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

  Gpu& gpu_;
  const OperationGraph& operations_;
  const GraphObject graph_;
  const Slides window_;
  const DataType type_;
};

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_ENGINES_H_
