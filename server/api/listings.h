#ifndef ZOOPARITY_SERVER_API_LISTINGS_H_
#define ZOOPARITY_SERVER_API_LISTINGS_H_

#include <string>

#include "absl/status/statusor.h"
#include "models/graph/graph.h"
#include "server/engine/workers/worker_pool.h"

namespace zooparity {

// With its layers.
v1::Model DescribeGraph(const std::string& name, const Graph& graph);

// The whole zoo or, given a name, that model with its layers.
absl::StatusOr<v1::ListModelsResponse> DescribeModels(const std::string& name);

// Starts each backend with its default options, to see whether it can run.
v1::ListBackendsResponse DescribeBackends(WorkerPool& pool);
// Makes each as available as it is on the first host that is up and has it.
void UseThoseOfTheFleet(const v1::ListHostsResponse& fleet, v1::ListBackendsResponse& backends);

absl::StatusOr<v1::DrawRandomStreamsResponse> DrawInTwoProcesses(
    const v1::DrawRandomStreamsRequest& request, WorkerPool& pool);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_API_LISTINGS_H_
