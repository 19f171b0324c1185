#include "server/app/service.h"

#include <grpc/health/v1/health.pb.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"
#include "server/metrics/metrics.h"
#include "server/rpc/parity_service.h"

namespace zooparity {

// Each may use those above it.
struct Service::Parts {
  WorkerPool pool{Catalog::DefaultFolder()};
  std::unique_ptr<RunStore> store;
  std::unique_ptr<ChunkStore> chunks;
  std::unique_ptr<Metrics> metrics;
  std::unique_ptr<RunQueue> runs;
  std::unique_ptr<ParityService> handlers;
  std::unique_ptr<grpc::Server> server;
  int port = 0;
};

absl::StatusOr<std::unique_ptr<Service>> Service::Start(const Options& options) {
  auto parts = std::make_unique<Parts>();
  ASSIGN_OR_RETURN(parts->store, RunStore::Open(options.state));
  ASSIGN_OR_RETURN(parts->chunks, ChunkStore::Open(options.state, options.upload_limit));
  if (options.metrics_listen) {
    ASSIGN_OR_RETURN(parts->metrics, Metrics::Serve(options.metrics_listen->ToString()));
  }
  const auto on_end = [metrics = parts->metrics.get()](const v1::Run& run,
                                                       const v1::Report* report) {
    if (metrics != nullptr) metrics->Record(run, report);
  };
  ASSIGN_OR_RETURN(parts->runs, RunQueue::Create(*parts->store, parts->pool,
                                                 {*parts->chunks, options.data_roots}, on_end));
  parts->handlers =
      std::make_unique<ParityService>(*parts->runs, parts->pool, *parts->chunks, options.policy);

  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.RegisterService(parts->handlers.get());
  // Otherwise a second server binds the same port without a word, and gets half the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  if (options.listen) {
    builder.AddListeningPort(options.listen->ToString(), grpc::InsecureServerCredentials(),
                             &parts->port);
  }
  parts->server = builder.BuildAndStart();
  if (parts->server == nullptr) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot listen on ", options.listen.value_or(Address()).ToString(),
                     ": the port is in use, or the address is not this machine's"));
  }
  parts->server->GetHealthCheckService()->SetServingStatus(v1::Parity::service_full_name(), true);
  return std::unique_ptr<Service>(new Service(std::move(parts)));
}

Service::Service(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Service::~Service() {
  parts_->server->GetHealthCheckService()->Shutdown();
  // First, so that each watcher is told that its run has ended, and returns.
  parts_->runs->Stop();
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
}

std::shared_ptr<grpc::Channel> Service::InProcessChannel() const {
  return parts_->server->InProcessChannel({});
}

int Service::port() const { return parts_->port; }

int Service::metrics_port() const { return parts_->metrics->port(); }

}  // namespace zooparity
