#include "clients/cli/connection/client.h"

#include <grpcpp/grpcpp.h>

#include <atomic>
#include <chrono>
#include <iostream>
#include <mutex>
#include <thread>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/access/token_socket.h"
#include "server/app/service.h"
#include "server/rpc/release_header.h"
#include "zooparity/v1/service.grpc.pb.h"

namespace zooparity::cli {
namespace {

using Stub = v1::Parity::Stub;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Submitting may have to scan a large RecordIO file that has no index.
constexpr std::chrono::minutes kCallDeadline(10);
constexpr double kDefaultWaitSeconds = 300;
constexpr std::chrono::milliseconds kRetryInterval(100);

struct Route {
  std::unique_ptr<Stub> stub;
  std::optional<LocalToken> found;
};

template <typename Request>
Request About(const std::string& run_id) {
  Request request;
  request.set_run_id(run_id);
  return request;
}

v1::SuiteId IdOf(const std::string& suite_id) {
  v1::SuiteId id;
  id.set_suite_id(suite_id);
  return id;
}

}  // namespace

struct Client::Connection {
  // A server draws a new token at each start, so it is looked up before each call. Another token
  // gets another channel, since the earlier one may lead to whoever held the port in between.
  absl::StatusOr<std::shared_ptr<const Route>> CurrentRoute() {
    const std::lock_guard lock(mutex);
    std::optional<LocalToken> found = finder ? finder->Find() : std::nullopt;
    if (route != nullptr && route->found == found) return route;
    ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel,
                     server.OpenChannel(found ? found->address : server.address));
    route = std::make_shared<const Route>(Route{v1::Parity::NewStub(channel), std::move(found)});
    return route;
  }

  // Makes a call, and makes it again while the server is away. `attempt` notes each sign of life.
  absl::Status Persist(
      const std::function<grpc::Status(Stub&, grpc::ClientContext&, bool& heard)>& attempt) {
    std::optional<Clock::time_point> away_since;
    while (true) {
      ASSIGN_OR_RETURN(const std::shared_ptr<const Route> taken, CurrentRoute());
      const std::string& token = taken->found ? taken->found->token : given_token;
      grpc::ClientContext context;
      if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
      bool heard = false;
      const grpc::Status status = attempt(*taken->stub, context, heard);
      // The server may have started since the look-up.
      if (status.error_code() == grpc::StatusCode::UNAUTHENTICATED && finder &&
          finder->Find() != taken->found)
        continue;
      // A server that is shutting down cancels the calls that it has not begun.
      const bool is_away =
          own_service == nullptr && (status.error_code() == grpc::StatusCode::UNAVAILABLE ||
                                     status.error_code() == grpc::StatusCode::CANCELLED);
      if (heard || !is_away || status.error_message() == kServerStopping) has_answered = true;
      if (!is_away) CompareReleases(context, status);
      if (!is_away) return FromGrpc(status);

      const Seconds patience(server.wait.value_or(has_answered ? kDefaultWaitSeconds : 0));
      if (heard || !away_since) {
        away_since = Clock::now();
        if (patience.count() > 0 && may_wait)
          std::cerr << "zooparity: the server is away; waiting up to " << patience.count()
                    << " s\n";
      }
      if (!may_wait || Clock::now() - *away_since >= patience) return Unavailable(status);
      std::this_thread::sleep_for(kRetryInterval);
    }
  }

  // An error without the header may come from gRPC itself, or from a proxy.
  void CompareReleases(const grpc::ClientContext& context, const grpc::Status& status) {
    std::string release;
    for (const auto* headers :
         {&context.GetServerInitialMetadata(), &context.GetServerTrailingMetadata()}) {
      if (const auto found = headers->find(kReleaseHeader); found != headers->end())
        release.assign(found->second.data(), found->second.size());
    }
    if (release == ProjectVersion() || (release.empty() && !status.ok())) return;
    if (has_compared_releases.exchange(true)) return;
    std::cerr << "zooparity: this client is of release " << ProjectVersion()
              << ", and the server at " << server.address << " is of "
              << (release.empty() ? "an earlier one" : "release " + Printable(release))
              << "; install the same release on both\n";
  }

  static absl::Status FromGrpc(const grpc::Status& status) {
    const auto code = static_cast<absl::StatusCode>(status.error_code());
    if (code == absl::StatusCode::kUnauthenticated)
      return {code, status.error_message() + "; see --token-file, ZOOPARITY_TOKEN and --tls-cert"};
    return {code, status.error_message()};
  }

  absl::Status Unavailable(const grpc::Status& status) const {
    // A handshake that fails shows only as a connection that closes.
    const bool may_be_tls =
        !has_answered && !absl::StrContains(status.error_message(), "Connection refused");
    return {
        absl::StatusCode::kUnavailable,
        absl::StrCat("the server at ", server.address, " is unavailable: ", status.error_message(),
                     may_be_tls ? "; if it is up, check the --tls flags" : "")};
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    Response response;
    RETURN_IF_ERROR(Persist([&](Stub& stub, grpc::ClientContext& context, bool& /*heard*/) {
      context.set_deadline(std::chrono::system_clock::now() + kCallDeadline);
      return (stub.*method)(&context, request, &response);
    }));
    return response;
  }

  // Folds a stream's messages into a result, which starts afresh if the stream has to.
  template <typename Result, typename Request, typename Part, typename Fold>
  absl::StatusOr<Result> Stream(
      std::unique_ptr<grpc::ClientReader<Part>> (Stub::*method)(grpc::ClientContext*,
                                                                const Request&),
      const Request& request, const Fold& fold, const std::stop_token& stop = {},
      const std::function<bool()>& may_repeat = [] { return true; }) {
    Result result;
    RETURN_IF_ERROR(Persist([&](Stub& stub, grpc::ClientContext& context, bool& heard) {
      if (!may_repeat()) return grpc::Status(grpc::StatusCode::ABORTED, "the server went away");
      result = {};
      const auto stream = (stub.*method)(&context, request);
      const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
      for (Part part; stream->Read(&part); heard = true) fold(result, part);
      return stream->Finish();
    }));
    return result;
  }

  // Submits `request` until the suite has an id, and from then on watches it.
  absl::StatusOr<v1::SuiteEvent> FollowSuite(const v1::RunSuiteRequest& request,
                                             std::string suite_id, const OnSuiteEvent& on_event) {
    v1::SuiteEvent last;
    int cases = 0;
    RETURN_IF_ERROR(Persist([&](Stub& stub, grpc::ClientContext& context, bool& heard) {
      const auto stream = suite_id.empty() ? stub.RunSuite(&context, request)
                                           : stub.WatchSuite(&context, IdOf(suite_id));
      // A server that is stopping still sends what it had sent before, which is no sign of life.
      for (bool is_repeat = !suite_id.empty(); stream->Read(&last); is_repeat = false) {
        if (last.has_ended_case() && last.ended_case().index() < cases) continue;
        heard |= !is_repeat;
        cases += last.has_ended_case() ? 1 : 0;
        if (last.has_suite()) suite_id = last.suite().suite_id();
        on_event(last);
        if (last.has_result()) break;
      }
      const grpc::Status status = stream->Finish();
      return last.has_result() && last.has_suite() ? grpc::Status::OK : status;
    }));
    return last;
  }

  Endpoint server;
  std::string given_token;
  // Only if no token was given.
  std::optional<TokenFinder> finder;
  std::unique_ptr<Service> own_service;
  std::mutex mutex;
  std::shared_ptr<const Route> route;
  std::atomic<bool> has_answered = false;
  std::atomic<bool> has_compared_releases = false;
  std::atomic<bool> may_wait = true;
};

absl::StatusOr<Client> Client::Connect(const Endpoint& server) {
  auto connection = std::make_shared<Connection>();
  connection->server = server;
  if (server.address.empty()) {
    // Only this process can reach it, so it may do all that the user may.
    ASSIGN_OR_RETURN(connection->own_service,
                     Service::Start({.policy = {.allow_injection = true, .allow_writing = true},
                                     .data_roots = {"/"},
                                     .library_roots = {"/"}}));
    connection->route = std::make_shared<const Route>(
        Route{v1::Parity::NewStub(connection->own_service->InProcessChannel())});
  } else {
    ASSIGN_OR_RETURN(connection->given_token, server.Token());
    ASSIGN_OR_RETURN(const Address address, Address::Parse("--server", server.address));
    if (connection->given_token.empty()) connection->finder.emplace(address);
    RETURN_IF_ERROR(connection->CurrentRoute().status());
  }
  return Client(std::move(connection));
}

void Client::StopWaiting() const { connection_->may_wait = false; }

absl::StatusOr<v1::Run> Client::Submit(const v1::Comparison& request,
                                       const std::string& request_id) const {
  v1::SubmitRunRequest submission;
  *submission.mutable_comparison() = request;
  submission.set_request_id(request_id);
  return connection_->Call(&Stub::SubmitRun, submission);
}

void Client::Refuse(const v1::Comparison& request, const std::string& reason) const {
  v1::SubmitRunRequest submission;
  *submission.mutable_comparison() = request;
  submission.set_refusal(reason);
  connection_->Call(&Stub::SubmitRun, submission).IgnoreError();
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

absl::StatusOr<v1::MissingFiles> Client::FindMissingFiles(const v1::Comparison& request) const {
  v1::FindMissingFilesRequest question;
  question.set_model(request.model());
  *question.mutable_uploads() = request.uploads();
  return connection_->Call(&Stub::FindMissingFiles, question);
}

absl::StatusOr<v1::Run> Client::Watch(const std::string& run_id,
                                      const std::function<void(const v1::Run&)>& on_change) const {
  return connection_->Stream<v1::Run>(
      &Stub::WatchRun, About<v1::WatchRunRequest>(run_id),
      [&](v1::Run& last, const v1::Run& run) { on_change(last = run); });
}

absl::StatusOr<v1::Run> Client::Get(const std::string& run_id) const {
  return connection_->Call(&Stub::GetRun, About<v1::GetRunRequest>(run_id));
}

absl::StatusOr<v1::Report> Client::GetReport(const std::string& run_id) const {
  return connection_->Stream<v1::Report>(
      &Stub::GetReport, About<v1::GetReportRequest>(run_id),
      [](v1::Report& report, const v1::Report& part) { report.MergeFrom(part); });
}

absl::StatusOr<std::string> Client::GetReproducer(const std::string& run_id,
                                                  const std::string& name) const {
  auto request = About<v1::GetReproducerRequest>(run_id);
  request.set_name(name);
  return connection_->Stream<std::string>(
      &Stub::GetReproducer, request,
      [](std::string& file, const v1::FilePart& part) { file += part.data(); });
}

absl::StatusOr<v1::Run> Client::Cancel(const std::string& run_id) const {
  return connection_->Call(&Stub::CancelRun, About<v1::CancelRunRequest>(run_id));
}

absl::StatusOr<v1::ListRunsResponse> Client::ListRuns(const v1::ListRunsRequest& request) const {
  return connection_->Call(&Stub::ListRuns, request);
}

absl::StatusOr<v1::DiffRunsResponse> Client::DiffRuns(const std::string& before,
                                                      const std::string& after) const {
  v1::DiffRunsRequest request;
  request.set_before(before);
  request.set_after(after);
  return connection_->Call(&Stub::DiffRuns, request);
}

absl::StatusOr<v1::SuiteEvent> Client::RunSuite(const v1::RunSuiteRequest& request,
                                                const OnSuiteEvent& on_event) const {
  return connection_->FollowSuite(request, /*suite_id=*/"", on_event);
}

absl::StatusOr<v1::SuiteEvent> Client::WatchSuite(const std::string& suite_id,
                                                  const OnSuiteEvent& on_event) const {
  return connection_->FollowSuite({}, suite_id, on_event);
}

absl::StatusOr<v1::SuiteEvent> Client::GetSuite(const std::string& suite_id) const {
  return connection_->Call(&Stub::GetSuite, IdOf(suite_id));
}

absl::StatusOr<v1::SuiteRun> Client::CancelSuite(const std::string& suite_id) const {
  return connection_->Call(&Stub::CancelSuite, IdOf(suite_id));
}

absl::StatusOr<v1::ListSuitesResponse> Client::ListSuites(
    const v1::ListSuitesRequest& request) const {
  return connection_->Call(&Stub::ListSuites, request);
}

absl::StatusOr<v1::SweepReport> Client::Sweep(
    const v1::SweepRequest& request, const std::stop_token& stop,
    const std::function<void(const v1::SweepEvent&)>& on_event) const {
  bool has_bug = false;
  const auto fold = [&](v1::SweepReport& report, const v1::SweepEvent& event) {
    has_bug |= event.has_bug();
    report = event.report();
    on_event(event);
  };
  return connection_->Stream<v1::SweepReport>(&Stub::Sweep, request, fold, stop,
                                              [&] { return !has_bug; });
}

absl::StatusOr<v1::Shrunk> Client::Shrink(
    const std::string& run_id, const std::stop_token& stop,
    const std::function<void(const v1::Progress&)>& show) const {
  const auto fold = [&](v1::Shrunk& shrunk, const v1::ShrinkEvent& event) {
    shrunk = event.shrunk();
    show(event.progress());
  };
  return connection_->Stream<v1::Shrunk>(&Stub::Shrink, About<v1::ShrinkRequest>(run_id), fold,
                                         stop);
}

absl::StatusOr<v1::ListModelsResponse> Client::ListModels(const std::string& name) const {
  v1::ListModelsRequest request;
  request.set_name(name);
  return connection_->Call(&Stub::ListModels, request);
}

absl::StatusOr<v1::ListBackendsResponse> Client::ListBackends() const {
  return connection_->Call(&Stub::ListBackends, v1::ListBackendsRequest());
}

absl::StatusOr<v1::ListHostsResponse> Client::ListHosts() const {
  return connection_->Call(&Stub::ListHosts, v1::ListHostsRequest());
}

absl::StatusOr<v1::Host> Client::DrainHost(const std::string& name, bool resume) const {
  v1::DrainHostRequest request;
  request.set_name(name);
  request.set_resume(resume);
  return connection_->Call(&Stub::DrainHost, request);
}

absl::StatusOr<v1::DrawRandomStreamsResponse> Client::DrawRandomStreams(
    const v1::DrawRandomStreamsRequest& request) const {
  return connection_->Call(&Stub::DrawRandomStreams, request);
}

}  // namespace zooparity::cli
