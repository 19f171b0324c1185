#include "server/app/service.h"

#include <grpc/health/v1/health.pb.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/health_check_service_interface.h>

#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "server/access/token_socket.h"
#include "server/rpc/guarded_credentials.h"
#include "server/rpc/parity_service.h"
#include "server/rpc/release_header.h"
#include "server/web/http/web_server.h"
#include "server/web/routes.h"
#include "server/workflows/suite/suite.h"

namespace zooparity {

// Each may use those above it.
struct Service::Parts {
  explicit Parts(Options options) : options(std::move(options)) {}

  absl::Status OpenWeb();
  absl::Status OpenApi();
  absl::Status ServeWeb();
  // Where clients reach it. Empty without ports.
  std::string ApiAddress() const {
    return options.ports ? Address{options.ports->api.ReachableHost(), api_port}.ToString() : "";
  }

  Options options;
  WorkerPool pool{Catalog::DefaultFolder(), options.library_roots};
  std::unique_ptr<RunStore> store;
  std::unique_ptr<ChunkStore> chunks;
  std::unique_ptr<RunHost> host;
  std::unique_ptr<fleet::Fleet> fleet;
  std::unique_ptr<Metrics> metrics;
  std::unique_ptr<RunQueue> runs;
  std::unique_ptr<Api> api;
  std::unique_ptr<ParityService> handlers;
  // They outlast the port, since a client that finds none calls without a token.
  absl::StatusOr<std::vector<std::unique_ptr<TokenSocket>>> token_sockets{absl::in_place};
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<WebServer> web;
  int api_port = 0;
  std::string web_url;
  std::string public_url;
  std::string token_link;
  std::optional<Ticket> ticket;
};

absl::Status Service::Parts::OpenWeb() {
  const Ports& ports = *options.ports;
  ASSIGN_OR_RETURN(web, WebServer::Bind(ports.web));
  const auto url_at = [&](const std::string& host) {
    return absl::StrCat(ports.access.uses_tls() ? "https://" : "http://", host, ":",
                        web->address().port);
  };
  web_url = url_at(ports.web.host);
  const std::string& token = ports.access.drawn_token();
  // A browser would take the token to either address of localhost, and only one is ours.
  const bool by_number =
      ports.web.host == "localhost" && !token.empty() && !ports.access.uses_tls();
  public_url = ports.public_url.empty()
                   ? url_at(by_number ? web->address().host : ports.web.ReachableHost())
                   : ports.public_url;
  if (!token.empty()) token_link = absl::StrCat(public_url, "/?token=", token);
  if (!token.empty() && options.draws_ticket) {
    ASSIGN_OR_RETURN(ticket, Ticket::Draw());
  }
  metrics = std::make_unique<Metrics>(*store, options.series_limit, public_url);
  return metrics->Restore();
}

absl::Status Service::Parts::OpenApi() {
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.RegisterService(handlers.get());
  builder.SetMaxReceiveMessageSize(options.ports ? kLargestSuiteBytes : -1);
  AddReleaseHeader(builder);
  // Otherwise a second server binds the same port without a word, and gets half the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // A client that waits in the queue pings, to notice a server whose machine has gone.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  // No sooner, or a client could take the token to whoever else holds the port. No later, or one
  // that waits for this server would be refused.
  const auto hand_out_token = [this](int port) {
    const std::string& token = options.ports->access.drawn_token();
    if (!token.empty()) token_sockets = TokenSocket::OpenAll(port, token, token_link);
  };
  if (options.ports)
    builder.AddListeningPort(options.ports->api.ToString(),
                             GuardedCredentials(options.ports->access, hand_out_token), &api_port);
  server = builder.BuildAndStart();
  if (server == nullptr) {
    return Refusal("cannot listen on ", options.ports.value_or(Ports()).api.ToString(),
                   ": the port is in use, or the address is not this machine's");
  }
  RETURN_IF_ERROR(token_sockets.status());
  server->GetHealthCheckService()->SetServingStatus(v1::Parity::service_full_name(), true);
  return absl::OkStatus();
}

absl::Status Service::Parts::ServeWeb() {
  const Ports& ports = *options.ports;
  return web->Serve(std::make_unique<Routes>(*api, *metrics, ApiAddress()),
                    {.access = ports.access,
                     .cross_site = CrossSiteRules({web_url, public_url}),
                     .is_on_loopback = ports.web.IsLoopback(),
                     .ticket = ticket});
}

absl::StatusOr<std::unique_ptr<Service>> Service::Start(const Options& options) {
  auto parts = std::make_unique<Parts>(options);
  ASSIGN_OR_RETURN(parts->store, RunStore::Open(options.state, options.retention));
  ASSIGN_OR_RETURN(parts->chunks, ChunkStore::Open(options.state, options.upload_limit));
  parts->store->ShareDiskWith(*parts->chunks);
  if (!options.fleet.queue.url.empty()) {
    ASSIGN_OR_RETURN(parts->fleet,
                     fleet::Fleet::Open(options.fleet, *parts->store, *parts->chunks));
    parts->options.host.runs_elsewhere = true;
  }
  const FileSources files{*parts->chunks, options.data_roots};
  parts->host = std::make_unique<RunHost>(parts->pool, files, parts->options.host);
  if (options.ports) RETURN_IF_ERROR(parts->OpenWeb());
  const auto on_end = [metrics = parts->metrics.get()](const v1::Run& run,
                                                       const v1::Report* report) {
    if (metrics != nullptr) metrics->Record(run, report);
  };
  ASSIGN_OR_RETURN(parts->runs, RunQueue::Create(*parts->store, *parts->host, parts->fleet.get(),
                                                 options.queue, on_end));
  parts->api = std::make_unique<Api>(Api::Parts{*parts->store, *parts->runs, parts->pool, files,
                                                parts->fleet.get(), options.policy,
                                                /*is_local=*/!options.ports});
  parts->handlers = std::make_unique<ParityService>(
      *parts->api, std::bind_front(&Parts::ApiAddress, parts.get()));
  RETURN_IF_ERROR(parts->api->Start());
  RETURN_IF_ERROR(parts->OpenApi());
  if (options.ports) RETURN_IF_ERROR(parts->ServeWeb());
  parts->runs->Start();
  return std::unique_ptr<Service>(new Service(std::move(parts)));
}

Service::Service(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Service::~Service() {
  parts_->server->GetHealthCheckService()->Shutdown();
  // First, so that each watcher is told what became of its run, and returns.
  parts_->runs->Stop();
  // Before the API's port is free, so that a token which its next holder gets opens nothing.
  parts_->web.reset();
  parts_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(2));
}

void Service::Drain(RunQueue::Seconds patience) {
  constexpr RunQueue::Seconds kTimeToFetchReport(2);
  parts_->server->GetHealthCheckService()->Shutdown();
  if (parts_->runs->Drain(patience))
    std::this_thread::sleep_for(std::min(patience, kTimeToFetchReport));
}

std::shared_ptr<grpc::Channel> Service::InProcessChannel() const {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  return parts_->server->InProcessChannel(arguments);
}

Address Service::api_address() const { return {parts_->options.ports->api.host, parts_->api_port}; }

std::string Service::web_url() const { return parts_->web_url; }

std::string Service::public_url() const { return parts_->public_url; }

std::string Service::token_link() const { return parts_->token_link; }

std::string Service::TicketLink(const std::string& path) const {
  return absl::StrCat(parts_->public_url, path,
                      parts_->ticket ? "?ticket=" + parts_->ticket->secret() : "");
}

}  // namespace zooparity
