#include "server/rpc/parity_service.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/names.h"
#include "server/api/listings.h"
#include "server/rpc/rendering.h"
#include "server/rpc/report_parts.h"
#include "server/workflows/suite/suite.h"
#include "server/workflows/suite/suite_report.h"

namespace zooparity {
namespace {

// The two sets of codes have the same numbers. A long message would arrive as RESOURCE_EXHAUSTED.
grpc::Status ToGrpc(const absl::Status& status) {
  constexpr size_t kLongestMessage = 6000;
  // gRPC sends three bytes for each that is not ASCII.
  const std::string message = Printable(status.message());
  size_t length = 0;
  for (size_t sent = 0;
       length < message.size() && (sent < kLongestMessage || (message[length] & 0xC0) == 0x80);
       ++length) {
    sent += absl::ascii_isascii(message[length]) && message[length] != '%' ? 1 : 3;
  }
  // Clients try again after UNAVAILABLE, which would not bring back a backend that is missing.
  const bool lasts = absl::IsUnavailable(status) && status.message() != kServerStopping;
  return {
      lasts ? grpc::StatusCode::FAILED_PRECONDITION : static_cast<grpc::StatusCode>(status.code()),
      message.substr(0, length) + (length < message.size() ? "..." : "")};
}

template <typename Message>
grpc::Status Respond(absl::StatusOr<Message> result, Message* response) {
  if (!result.ok()) return ToGrpc(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

template <typename Event>
Api::Stream<Event> StreamOf(grpc::ServerContext* context, grpc::ServerWriter<Event>* writer) {
  return {[writer](const Event& event) { writer->Write(event); },
          [context] { return context->IsCancelled(); }};
}

grpc::Status SendInParts(const absl::StatusOr<std::string>& file,
                         grpc::ServerWriter<v1::FilePart>& writer) {
  constexpr size_t kPartBytes = size_t{1} << 20;
  if (!file.ok()) return ToGrpc(file.status());
  for (size_t offset = 0; offset < file->size(); offset += kPartBytes) {
    v1::FilePart part;
    part.set_data(file->substr(offset, kPartBytes));
    if (!writer.Write(part)) return grpc::Status::CANCELLED;
  }
  return grpc::Status::OK;
}

}  // namespace

grpc::Status ParityService::RunSuite(grpc::ServerContext* context,
                                     const v1::RunSuiteRequest* request,
                                     grpc::ServerWriter<v1::SuiteEvent>* writer) {
  const auto [send, is_closed] = StreamOf(context, writer);
  absl::StatusOr<v1::SuiteRun> suite = api_.SubmitSuite(*request, address_());
  if (!suite.ok()) {
    // A job then publishes the reason, and not an empty file.
    v1::SuiteEvent refused;
    *refused.mutable_result() = ResultOfSuite(UnbegunSuite(NameOfSuite(*request), suite.status()));
    if (!absl::IsUnavailable(suite.status())) send(refused);
    return ToGrpc(suite.status());
  }
  suite = api_.suites().Watch(suite->suite_id(), send, is_closed);
  return ToGrpc(suite.ok() ? GateStatusOf(*suite) : suite.status());
}

grpc::Status ParityService::WatchSuite(grpc::ServerContext* context, const v1::SuiteId* request,
                                       grpc::ServerWriter<v1::SuiteEvent>* writer) {
  const auto [send, is_closed] = StreamOf(context, writer);
  return ToGrpc(api_.suites().Watch(request->suite_id(), send, is_closed).status());
}

grpc::Status ParityService::GetSuite(grpc::ServerContext* /*context*/, const v1::SuiteId* request,
                                     v1::SuiteEvent* response) {
  return Respond(api_.suites().Snapshot(request->suite_id()), response);
}

grpc::Status ParityService::ListSuites(grpc::ServerContext* /*context*/,
                                       const v1::ListSuitesRequest* request,
                                       v1::ListSuitesResponse* response) {
  return Respond(api_.ListSuites(*request), response);
}

grpc::Status ParityService::CancelSuite(grpc::ServerContext* /*context*/,
                                        const v1::SuiteId* request, v1::SuiteRun* response) {
  return Respond(api_.suites().Cancel(request->suite_id()), response);
}

grpc::Status ParityService::ExpandSuite(grpc::ServerContext* /*context*/,
                                        const v1::RunSuiteRequest* request, v1::Suite* response) {
  return Respond(api_.ExpandSuite(*request), response);
}

grpc::Status ParityService::DiffRuns(grpc::ServerContext* /*context*/,
                                     const v1::DiffRunsRequest* request,
                                     v1::DiffRunsResponse* response) {
  return Respond(api_.DiffRuns(*request), response);
}

grpc::Status ParityService::Sweep(grpc::ServerContext* context, const v1::SweepRequest* request,
                                  grpc::ServerWriter<v1::SweepEvent>* writer) {
  return ToGrpc(api_.Sweep(*request, StreamOf(context, writer)));
}

grpc::Status ParityService::Shrink(grpc::ServerContext* context, const v1::ShrinkRequest* request,
                                   grpc::ServerWriter<v1::ShrinkEvent>* writer) {
  return ToGrpc(api_.Shrink(*request, StreamOf(context, writer)));
}

grpc::Status ParityService::SubmitRun(grpc::ServerContext* /*context*/,
                                      const v1::SubmitRunRequest* request, v1::Run* response) {
  return Respond(api_.SubmitRun(*request), response);
}

grpc::Status ParityService::FindMissingChunks(grpc::ServerContext* /*context*/,
                                              const v1::Digests* request, v1::Digests* response) {
  for (const std::string& digest : request->digests()) {
    const absl::StatusOr<bool> is_there = api_.chunks().Has(digest);
    if (!is_there.ok()) return ToGrpc(is_there.status());
    if (!*is_there) response->add_digests(digest);
  }
  return grpc::Status::OK;
}

grpc::Status ParityService::PutChunk(grpc::ServerContext* /*context*/,
                                     const v1::PutChunkRequest* request,
                                     v1::PutChunkResponse* response) {
  return Respond(api_.chunks().Put(request->data()), response->mutable_digest());
}

grpc::Status ParityService::FindMissingFiles(grpc::ServerContext* /*context*/,
                                             const v1::FindMissingFilesRequest* request,
                                             v1::MissingFiles* response) {
  return Respond(api_.FindMissingFiles(*request), response);
}

grpc::Status ParityService::WatchRun(grpc::ServerContext* context,
                                     const v1::WatchRunRequest* request,
                                     grpc::ServerWriter<v1::Run>* writer) {
  std::string sent;
  absl::StatusOr<v1::Run> run = api_.runs().Get(request->run_id());
  for (; run.ok(); run = api_.runs().AwaitChange(*run, kPollInterval)) {
    if (context->IsCancelled()) return grpc::Status::CANCELLED;
    if (std::string current = run->SerializeAsString(); current != sent) {
      writer->Write(*run);
      sent = std::move(current);
    }
    if (run->has_ended()) break;
  }
  return ToGrpc(run.status());
}

grpc::Status ParityService::GetRun(grpc::ServerContext* /*context*/,
                                   const v1::GetRunRequest* request, v1::Run* response) {
  return Respond(api_.runs().Get(request->run_id()), response);
}

grpc::Status ParityService::GetReport(grpc::ServerContext* /*context*/,
                                      const v1::GetReportRequest* request,
                                      grpc::ServerWriter<v1::Report>* writer) {
  absl::StatusOr<v1::Report> report = api_.runs().GetReport(request->run_id());
  if (!report.ok()) return ToGrpc(report.status());
  for (const v1::Report& part : SplitReport(*std::move(report))) {
    if (!writer->Write(part)) return grpc::Status::CANCELLED;
  }
  return grpc::Status::OK;
}

grpc::Status ParityService::RenderReport(grpc::ServerContext* /*context*/,
                                         const v1::RenderReportRequest* request,
                                         grpc::ServerWriter<v1::FilePart>* writer) {
  absl::StatusOr<v1::Report> report = api_.runs().GetReport(request->run_id());
  if (!report.ok()) return ToGrpc(report.status());
  const absl::StatusOr<v1::Run> run = api_.runs().Get(request->run_id());
  const HtmlOptions options = {.server = Printable(request->server()),
                               .reproducers_dropped = run.ok() && run->reproducers_dropped()};
  return SendInParts(Render(*std::move(report), request->html(), options), *writer);
}

grpc::Status ParityService::GetReproducer(grpc::ServerContext* /*context*/,
                                          const v1::GetReproducerRequest* request,
                                          grpc::ServerWriter<v1::FilePart>* writer) {
  return SendInParts(api_.runs().GetReproducer(request->run_id(), request->name()), *writer);
}

grpc::Status ParityService::ListRuns(grpc::ServerContext* /*context*/,
                                     const v1::ListRunsRequest* request,
                                     v1::ListRunsResponse* response) {
  return Respond(api_.ListRuns(*request), response);
}

grpc::Status ParityService::CancelRun(grpc::ServerContext* /*context*/,
                                      const v1::CancelRunRequest* request, v1::Run* response) {
  return Respond(api_.runs().Cancel(request->run_id()), response);
}

grpc::Status ParityService::ListModels(grpc::ServerContext* /*context*/,
                                       const v1::ListModelsRequest* request,
                                       v1::ListModelsResponse* response) {
  return Respond(DescribeModels(request->name()), response);
}

grpc::Status ParityService::ListBackends(grpc::ServerContext* /*context*/,
                                         const v1::ListBackendsRequest* /*request*/,
                                         v1::ListBackendsResponse* response) {
  *response = api_.ListBackends();
  return grpc::Status::OK;
}

grpc::Status ParityService::DrawRandomStreams(grpc::ServerContext* /*context*/,
                                              const v1::DrawRandomStreamsRequest* request,
                                              v1::DrawRandomStreamsResponse* response) {
  return Respond(api_.DrawRandomStreams(*request), response);
}

grpc::Status ParityService::ListHosts(grpc::ServerContext* /*context*/,
                                      const v1::ListHostsRequest* /*request*/,
                                      v1::ListHostsResponse* response) {
  if (api_.fleet() != nullptr) *response = api_.fleet()->ListHosts();
  return grpc::Status::OK;
}

grpc::Status ParityService::DrainHost(grpc::ServerContext* /*context*/,
                                      const v1::DrainHostRequest* request, v1::Host* response) {
  if (api_.fleet() == nullptr)
    return ToGrpc(absl::NotFoundError("the server has no hosts: it was started without --queue"));
  return Respond(api_.fleet()->roster().Drain(request->name(), request->resume()), response);
}

}  // namespace zooparity
