#include "clients/cli/client.h"

#include <grpcpp/grpcpp.h>

#include <chrono>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"
#include "server/app/service.h"
#include "zooparity/v1/service.grpc.pb.h"

namespace zooparity::cli {
namespace {

using Stub = v1::Parity::Stub;

// Submitting may have to scan a large RecordIO file that has no index.
constexpr std::chrono::minutes kCallDeadline(10);

template <typename Request>
Request About(const std::string& run_id) {
  Request request;
  request.set_run_id(run_id);
  return request;
}

}  // namespace

struct Client::Connection {
  absl::Status FromGrpc(const grpc::Status& status) const {
    if (status.error_code() == grpc::StatusCode::UNAVAILABLE && !address.empty()) {
      return absl::UnavailableError(
          absl::StrCat("the server at ", address, " is unavailable: ", status.error_message()));
    }
    return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) const {
    grpc::ClientContext context;
    context.set_deadline(std::chrono::system_clock::now() + kCallDeadline);
    Response response;
    RETURN_IF_ERROR(FromGrpc(((*stub).*method)(&context, request, &response)));
    return response;
  }

  std::string address;
  std::unique_ptr<Service> own_service;
  std::unique_ptr<Stub> stub;
};

absl::StatusOr<Client> Client::Connect(const std::string& address) {
  auto connection = std::make_shared<Connection>();
  connection->address = address;
  if (address.empty()) {
    // Its only client is its own user.
    ASSIGN_OR_RETURN(connection->own_service,
                     Service::Start({.policy = {.allow_injection = true}, .data_roots = {"/"}}));
    connection->stub = v1::Parity::NewStub(connection->own_service->InProcessChannel());
  } else {
    ASSIGN_OR_RETURN(const Address parsed, Address::Parse("--server", address));
    grpc::ChannelArguments arguments;
    // A proxy set for the internet cannot reach this machine's loopback.
    if (parsed.IsLoopback()) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    connection->stub = v1::Parity::NewStub(
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments));
  }
  return Client(std::move(connection));
}

absl::StatusOr<v1::Run> Client::Submit(const v1::Comparison& request) const {
  v1::SubmitRunRequest submission;
  *submission.mutable_comparison() = request;
  return connection_->Call(&Stub::SubmitRun, submission);
}

absl::StatusOr<v1::Digests> Client::FindMissingChunks(const v1::Digests& digests) const {
  return connection_->Call(&Stub::FindMissingChunks, digests);
}

absl::StatusOr<std::string> Client::PutChunk(const std::string& bytes) const {
  v1::PutChunkRequest request;
  request.set_data(bytes);
  ASSIGN_OR_RETURN(const v1::PutChunkResponse response,
                   connection_->Call(&Stub::PutChunk, request));
  return response.digest();
}

absl::StatusOr<v1::Run> Client::Watch(const std::string& run_id,
                                      const std::function<void(const v1::Run&)>& on_change) const {
  grpc::ClientContext context;
  const auto stream = connection_->stub->WatchRun(&context, About<v1::WatchRunRequest>(run_id));
  v1::Run last;
  for (v1::Run run; stream->Read(&run); last = run) on_change(run);
  RETURN_IF_ERROR(connection_->FromGrpc(stream->Finish()));
  return last;
}

absl::StatusOr<v1::Run> Client::Get(const std::string& run_id) const {
  return connection_->Call(&Stub::GetRun, About<v1::GetRunRequest>(run_id));
}

absl::StatusOr<v1::Report> Client::GetReport(const std::string& run_id) const {
  grpc::ClientContext context;
  const auto stream = connection_->stub->GetReport(&context, About<v1::GetReportRequest>(run_id));
  v1::Report report;
  for (v1::Report part; stream->Read(&part);) report.MergeFrom(part);
  RETURN_IF_ERROR(connection_->FromGrpc(stream->Finish()));
  return report;
}

absl::StatusOr<std::string> Client::GetReproducer(const std::string& run_id,
                                                  const std::string& name) const {
  grpc::ClientContext context;
  auto request = About<v1::GetReproducerRequest>(run_id);
  request.set_name(name);
  const auto stream = connection_->stub->GetReproducer(&context, request);
  std::string file;
  for (v1::FilePart part; stream->Read(&part);) file += part.data();
  RETURN_IF_ERROR(connection_->FromGrpc(stream->Finish()));
  return file;
}

absl::StatusOr<v1::Run> Client::Cancel(const std::string& run_id) const {
  return connection_->Call(&Stub::CancelRun, About<v1::CancelRunRequest>(run_id));
}

absl::StatusOr<v1::ListRunsResponse> Client::ListRuns(int count,
                                                      const std::string& page_token) const {
  v1::ListRunsRequest request;
  request.set_page_size(count);
  request.set_page_token(page_token);
  return connection_->Call(&Stub::ListRuns, request);
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels(const std::string& name) const {
  v1::ListModelsRequest request;
  request.set_name(name);
  return connection_->Call(&Stub::ListModels, request);
}

absl::StatusOr<v1::ListBackendsResponse> Client::ListBackends() const {
  return connection_->Call(&Stub::ListBackends, v1::ListBackendsRequest());
}

absl::StatusOr<v1::DrawRandomStreamsResponse> Client::DrawRandomStreams(
    const std::string& backend, const std::vector<uint64_t>& seeds) const {
  v1::DrawRandomStreamsRequest request;
  request.set_backend(backend);
  request.mutable_seeds()->Assign(seeds.begin(), seeds.end());
  return connection_->Call(&Stub::DrawRandomStreams, request);
}

}  // namespace zooparity::cli
