#include "server/api/listings.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "models/zoo/zoo.h"

namespace zooparity {
namespace {

absl::StatusOr<v1::Model> DescribeModel(const ZooModel& entry, bool with_layers) {
  ASSIGN_OR_RETURN(const Graph graph, entry.Build({}));
  v1::Model model = DescribeGraph(entry.name, graph);
  model.set_summary(entry.Summary());
  model.set_smallest_image_size(static_cast<int>(entry.SmallestImageSize()));
  if (!with_layers) model.clear_layers();
  return model;
}

absl::Status TryBackend(WorkerPool& pool, v1::BackendInfo& info) {
  ASSIGN_OR_RETURN(const wire::Description description, pool.catalog().Describe(info.name()));
  info.set_summary(description.summary());
  *info.mutable_options() = description.options();
  ASSIGN_OR_RETURN(const SideSpec side, pool.catalog().ParseSide(info.name()));
  ASSIGN_OR_RETURN(WarmProcess worker, pool.TakeWorker(side, {}));
  *info.mutable_environment() = worker.environment.facts();
  pool.PutBack(std::move(worker));
  return absl::OkStatus();
}

}  // namespace

v1::Model DescribeGraph(const std::string& name, const Graph& graph) {
  v1::Model model;
  model.set_name(name);
  model.set_trainable_parameters(CountTrainableParameters(graph));
  model.set_layer_count(static_cast<int>(graph.nodes.size()) - 1);
  for (const Node& node : std::span(graph.nodes).subspan(1)) {
    v1::Model::Layer& layer = *model.add_layers();
    layer.set_name(node.name);
    layer.set_op(FamilyName(node));
    layer.mutable_shape()->Assign(node.shape.begin(), node.shape.end());
  }
  return model;
}

absl::StatusOr<v1::ListModelsResponse> DescribeModels(const std::string& name) {
  v1::ListModelsResponse response;
  if (!name.empty()) {
    ASSIGN_OR_RETURN(const ZooModel* entry, FindZooModel(name));
    ASSIGN_OR_RETURN(*response.add_models(), DescribeModel(*entry, /*with_layers=*/true));
    return response;
  }
  for (const ZooModel& entry : Zoo()) {
    ASSIGN_OR_RETURN(*response.add_models(), DescribeModel(entry, /*with_layers=*/false));
  }
  return response;
}

v1::ListBackendsResponse DescribeBackends(WorkerPool& pool) {
  v1::ListBackendsResponse response;
  for (const std::string& name : pool.catalog().Backends()) {
    v1::BackendInfo& info = *response.add_backends();
    info.set_name(name);
    const absl::Status status = TryBackend(pool, info);
    info.set_available(status.ok());
    info.set_reason(Printable(status.message()));
  }
  return response;
}

void UseThoseOfTheFleet(const v1::ListHostsResponse& fleet, v1::ListBackendsResponse& backends) {
  for (v1::BackendInfo& info : *backends.mutable_backends()) {
    info.set_available(false);
    info.set_reason("no host that is up can run it");
    info.clear_environment();
    for (const v1::Host& host : fleet.hosts()) {
      const auto own = std::ranges::find(host.backends(), info.name(), &v1::BackendInfo::name);
      if (info.available() || !host.up() || own == host.backends().end() || !own->available())
        continue;
      info.clear_reason();
      info.MergeFrom(*own);
    }
  }
}

absl::StatusOr<v1::DrawRandomStreamsResponse> DrawInTwoProcesses(
    const v1::DrawRandomStreamsRequest& request, WorkerPool& pool) {
  constexpr int kMostSeeds = 8;
  if (request.seeds_size() > kMostSeeds)
    return absl::InvalidArgumentError(absl::StrCat("a request has at most ", kMostSeeds, " seeds"));
  ASSIGN_OR_RETURN(const SideSpec side, pool.catalog().ParseSide(request.backend()));
  wire::WorkerRequest draw;
  *draw.mutable_draw() = request;
  v1::DrawRandomStreamsResponse response;
  for (int process = 0; process < 2; ++process) {
    // It is not put back, so that the next is another, and none stays on a GPU that is not its own.
    ASSIGN_OR_RETURN(const WarmProcess worker, pool.TakeWorker(side, {}));
    ASSIGN_OR_RETURN(const wire::Reply reply, worker.process->Call(draw, {}));
    response.MergeFrom(reply.draws());
  }
  return response;
}

}  // namespace zooparity
