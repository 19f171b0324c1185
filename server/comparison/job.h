#ifndef ZOOPARITY_SERVER_COMPARISON_JOB_H_
#define ZOOPARITY_SERVER_COMPARISON_JOB_H_

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "models/graph/graph.h"
#include "server/workers/catalog.h"

namespace zooparity {

// A request that has been checked, with all that its run needs.
struct Job {
  struct Side {
    SideSpec spec;
    Program program;
    std::vector<wire::Fault> faults;
  };

  using FillBatch =
      std::function<absl::Status(int step, std::span<float> images, std::span<int32_t> labels)>;

  // With its defaults.
  v1::Comparison request;
  Graph graph;
  std::vector<Side> sides;
  FillBatch fill_batch;
};

// Refuses, before any work starts, a request that is bad or cannot fit in this machine's memory.
absl::StatusOr<Job> PlanJob(const v1::Comparison& request, Catalog& catalog);

// The same for a graph made in code. The request has its defaults; its model, sizes and data are
// not used, and the caller sets `fill_batch`.
absl::StatusOr<Job> PlanJobForGraph(const v1::Comparison& request, Graph graph, Catalog& catalog);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_COMPARISON_JOB_H_
