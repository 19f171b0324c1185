#ifndef ZOOPARITY_TESTS_SUPPORT_GRAPH_RUNS_H_
#define ZOOPARITY_TESTS_SUPPORT_GRAPH_RUNS_H_

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/graph/graph_builder.h"
#include "server/engine/plan/job.h"
#include "server/engine/workers/worker_pool.h"

// Runs graphs made in code through real workers and the real judge.

namespace zooparity {

// The folder of the workers and the judge.
std::filesystem::path TestPrograms();

// Shared by the tests of one program, so that workers stay warm.
WorkerPool& TestPool();

// Why a test of this side must be skipped. Only hardware or another build of a library may be
// missing, and where ZOOPARITY_REQUIRE_GPU says that a GPU is there, not even that: the test is
// then left to fail.
absl::Status CheckCanRun(const std::string& side);

// Two seeded training steps with momentum and weight decay, so that every operation occurs.
v1::Comparison TestRequest(const std::vector<std::string>& sides);

// On seeded normal images, unless the graph was given its own, with seeded labels.
absl::StatusOr<Job> TestJob(const Graph& graph, const v1::Comparison& request);

absl::StatusOr<v1::Report> RunJob(const Job& job);
absl::StatusOr<v1::Report> RunGraph(const Graph& graph, const v1::Comparison& request);

// Runs a job, and then the reproducer of its first finding once for each of `replays`.
struct Replayed {
  v1::Report original;
  std::vector<absl::StatusOr<v1::Report>> replays;
};
absl::StatusOr<Replayed> RunAndReplay(const Job& job, const std::vector<v1::Comparison>& replays);

// A classifier round `body`, which gets a map of shape `input` from a convolution: so a gradient
// is wanted of it, and it comes in the backend's own layout. No parameter starts as a constant.
Graph Around(const Shape& input, const std::function<NodeId(GraphBuilder&, NodeId)>& body);

// Small graphs that between them have every kind of node. The first has those of a ResNet or
// DenseNet, and an activation that has several consumers.
Graph GraphOfEveryKind();
Graph GraphOfOtherKinds();
// Group and RMS norm need a recent oneDNN.
Graph GraphOfTransformerKinds(bool has_recent_norms = true);
// Has each window in three dimensions.
Graph GraphOfVolumes();
// Has each fused kernel, in one mode or the other.
Graph GraphOfFusions(int64_t channels = 6);

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_SUPPORT_GRAPH_RUNS_H_
