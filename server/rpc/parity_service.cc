#include "server/rpc/parity_service.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/names.h"
#include "server/rpc/listings.h"
#include "server/rpc/missing_files.h"
#include "server/rpc/rendering.h"
#include "server/rpc/report_parts.h"

namespace zooparity {
namespace {

constexpr int kDefaultPageSize = 50;
constexpr int kLargestPageSize = 500;
constexpr size_t kLargestPageBytes = 3 << 20;
// gRPC does not interrupt a handler whose client has gone, so a watcher looks this often.
constexpr std::chrono::milliseconds kWatchInterval(250);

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

grpc::Status ParityService::SubmitRun(grpc::ServerContext* /*context*/,
                                      const v1::SubmitRunRequest* request, v1::Run* response) {
  if (const absl::Status allowed = policy_.Check(*request); !allowed.ok()) return ToGrpc(allowed);
  return Respond(runs_.Submit(*request, policy_.Tracks(request->comparison())), response);
}

grpc::Status ParityService::FindMissingChunks(grpc::ServerContext* /*context*/,
                                              const v1::Digests* request, v1::Digests* response) {
  for (const std::string& digest : request->digests()) {
    const absl::StatusOr<bool> is_there = files_.chunks.Has(digest);
    if (!is_there.ok()) return ToGrpc(is_there.status());
    if (!*is_there) response->add_digests(digest);
  }
  return grpc::Status::OK;
}

grpc::Status ParityService::PutChunk(grpc::ServerContext* /*context*/,
                                     const v1::PutChunkRequest* request,
                                     v1::PutChunkResponse* response) {
  return Respond(files_.chunks.Put(request->data()), response->mutable_digest());
}

grpc::Status ParityService::FindMissingFiles(grpc::ServerContext* /*context*/,
                                             const v1::FindMissingFilesRequest* request,
                                             v1::MissingFiles* response) {
  v1::SubmitRunRequest submission;
  v1::Comparison& comparison = *submission.mutable_comparison();
  comparison.set_model(request->model());
  *comparison.mutable_uploads() = request->uploads();
  if (const absl::Status allowed = policy_.Check(submission); !allowed.ok()) return ToGrpc(allowed);
  const std::lock_guard lock(reading_model_);
  *response = MissingFilesOf(comparison, files_);
  return grpc::Status::OK;
}

grpc::Status ParityService::WatchRun(grpc::ServerContext* context,
                                     const v1::WatchRunRequest* request,
                                     grpc::ServerWriter<v1::Run>* writer) {
  std::string sent;
  absl::StatusOr<v1::Run> run = runs_.Get(request->run_id());
  for (; run.ok(); run = runs_.AwaitChange(*run, kWatchInterval)) {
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
  return Respond(runs_.Get(request->run_id()), response);
}

grpc::Status ParityService::GetReport(grpc::ServerContext* /*context*/,
                                      const v1::GetReportRequest* request,
                                      grpc::ServerWriter<v1::Report>* writer) {
  absl::StatusOr<v1::Report> report = runs_.GetReport(request->run_id());
  if (!report.ok()) return ToGrpc(report.status());
  for (const v1::Report& part : SplitReport(*std::move(report))) {
    if (!writer->Write(part)) return grpc::Status::CANCELLED;
  }
  return grpc::Status::OK;
}

grpc::Status ParityService::RenderReport(grpc::ServerContext* /*context*/,
                                         const v1::RenderReportRequest* request,
                                         grpc::ServerWriter<v1::FilePart>* writer) {
  absl::StatusOr<v1::Report> report = runs_.GetReport(request->run_id());
  if (!report.ok()) return ToGrpc(report.status());
  const absl::StatusOr<v1::Run> run = runs_.Get(request->run_id());
  const HtmlOptions options = {.server = Printable(request->server()),
                               .reproducers_dropped = run.ok() && run->reproducers_dropped()};
  return SendInParts(Render(*std::move(report), request->html(), options), *writer);
}

grpc::Status ParityService::GetReproducer(grpc::ServerContext* /*context*/,
                                          const v1::GetReproducerRequest* request,
                                          grpc::ServerWriter<v1::FilePart>* writer) {
  return SendInParts(runs_.GetReproducer(request->run_id(), request->name()), *writer);
}

grpc::Status ParityService::ListRuns(grpc::ServerContext* /*context*/,
                                     const v1::ListRunsRequest* request,
                                     v1::ListRunsResponse* response) {
  const int size = request->page_size() > 0 ? std::min(request->page_size(), kLargestPageSize)
                                            : kDefaultPageSize;
  // One more than a page tells whether there is another.
  absl::StatusOr<std::vector<v1::Run>> runs = runs_.List(*request, size + 1);
  if (!runs.ok()) return ToGrpc(runs.status());
  size_t bytes = 0;
  for (v1::Run& run : *runs) {
    if (response->runs_size() == size || bytes > kLargestPageBytes) {
      response->set_next_page_token(response->runs().rbegin()->run_id());
      break;
    }
    Abridge(*run.mutable_comparison());
    bytes += run.ByteSizeLong();
    *response->add_runs() = std::move(run);
  }
  return grpc::Status::OK;
}

grpc::Status ParityService::CancelRun(grpc::ServerContext* /*context*/,
                                      const v1::CancelRunRequest* request, v1::Run* response) {
  return Respond(runs_.Cancel(request->run_id()), response);
}

grpc::Status ParityService::ListModels(grpc::ServerContext* /*context*/,
                                       const v1::ListModelsRequest* request,
                                       v1::ListModelsResponse* response) {
  return Respond(DescribeModels(request->name()), response);
}

grpc::Status ParityService::ListBackends(grpc::ServerContext* /*context*/,
                                         const v1::ListBackendsRequest* /*request*/,
                                         v1::ListBackendsResponse* response) {
  *response = DescribeBackends(pool_);
  if (fleet_ != nullptr) UseThoseOfTheFleet(fleet_->ListHosts(), *response);
  return grpc::Status::OK;
}

grpc::Status ParityService::DrawRandomStreams(grpc::ServerContext* /*context*/,
                                              const v1::DrawRandomStreamsRequest* request,
                                              v1::DrawRandomStreamsResponse* response) {
  // The GPUs of a fleet are elsewhere.
  if (fleet_ != nullptr) return grpc::Status::OK;
  return Respond(DrawInTwoProcesses(*request, pool_), response);
}

grpc::Status ParityService::ListHosts(grpc::ServerContext* /*context*/,
                                      const v1::ListHostsRequest* /*request*/,
                                      v1::ListHostsResponse* response) {
  if (fleet_ != nullptr) *response = fleet_->ListHosts();
  return grpc::Status::OK;
}

grpc::Status ParityService::DrainHost(grpc::ServerContext* /*context*/,
                                      const v1::DrainHostRequest* request, v1::Host* response) {
  if (fleet_ == nullptr)
    return ToGrpc(absl::NotFoundError("the server has no hosts: it was started without --queue"));
  return Respond(fleet_->roster().Drain(request->name(), request->resume()), response);
}

}  // namespace zooparity
