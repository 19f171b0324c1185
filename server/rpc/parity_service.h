#ifndef ZOOPARITY_SERVER_RPC_PARITY_SERVICE_H_
#define ZOOPARITY_SERVER_RPC_PARITY_SERVICE_H_

#include <functional>
#include <string>
#include <utility>

#include "server/api/api.h"
#include "zooparity/v1/service.grpc.pb.h"

namespace zooparity {

// The gRPC edge.
class ParityService final : public v1::Parity::Service {
 public:
  // `api` must outlive it. `address` gives the one that it listens on, or nothing.
  ParityService(Api& api, std::function<std::string()> address)
      : api_(api), address_(std::move(address)) {}

  grpc::Status RunSuite(grpc::ServerContext* context, const v1::RunSuiteRequest* request,
                        grpc::ServerWriter<v1::SuiteEvent>* writer) override;
  grpc::Status WatchSuite(grpc::ServerContext* context, const v1::SuiteId* request,
                          grpc::ServerWriter<v1::SuiteEvent>* writer) override;
  grpc::Status GetSuite(grpc::ServerContext* context, const v1::SuiteId* request,
                        v1::SuiteEvent* response) override;
  grpc::Status ListSuites(grpc::ServerContext* context, const v1::ListSuitesRequest* request,
                          v1::ListSuitesResponse* response) override;
  grpc::Status CancelSuite(grpc::ServerContext* context, const v1::SuiteId* request,
                           v1::SuiteRun* response) override;
  grpc::Status ExpandSuite(grpc::ServerContext* context, const v1::RunSuiteRequest* request,
                           v1::Suite* response) override;
  grpc::Status DiffRuns(grpc::ServerContext* context, const v1::DiffRunsRequest* request,
                        v1::DiffRunsResponse* response) override;
  grpc::Status Sweep(grpc::ServerContext* context, const v1::SweepRequest* request,
                     grpc::ServerWriter<v1::SweepEvent>* writer) override;
  grpc::Status Shrink(grpc::ServerContext* context, const v1::ShrinkRequest* request,
                      grpc::ServerWriter<v1::ShrinkEvent>* writer) override;
  grpc::Status SubmitRun(grpc::ServerContext* context, const v1::SubmitRunRequest* request,
                         v1::Run* response) override;
  grpc::Status FindMissingChunks(grpc::ServerContext* context, const v1::Digests* request,
                                 v1::Digests* response) override;
  grpc::Status PutChunk(grpc::ServerContext* context, const v1::PutChunkRequest* request,
                        v1::PutChunkResponse* response) override;
  grpc::Status FindMissingFiles(grpc::ServerContext* context,
                                const v1::FindMissingFilesRequest* request,
                                v1::MissingFiles* response) override;
  grpc::Status WatchRun(grpc::ServerContext* context, const v1::WatchRunRequest* request,
                        grpc::ServerWriter<v1::Run>* writer) override;
  grpc::Status GetRun(grpc::ServerContext* context, const v1::GetRunRequest* request,
                      v1::Run* response) override;
  grpc::Status GetReport(grpc::ServerContext* context, const v1::GetReportRequest* request,
                         grpc::ServerWriter<v1::Report>* writer) override;
  grpc::Status RenderReport(grpc::ServerContext* context, const v1::RenderReportRequest* request,
                            grpc::ServerWriter<v1::FilePart>* writer) override;
  grpc::Status GetReproducer(grpc::ServerContext* context, const v1::GetReproducerRequest* request,
                             grpc::ServerWriter<v1::FilePart>* writer) override;
  grpc::Status ListRuns(grpc::ServerContext* context, const v1::ListRunsRequest* request,
                        v1::ListRunsResponse* response) override;
  grpc::Status CancelRun(grpc::ServerContext* context, const v1::CancelRunRequest* request,
                         v1::Run* response) override;
  grpc::Status ListModels(grpc::ServerContext* context, const v1::ListModelsRequest* request,
                          v1::ListModelsResponse* response) override;
  grpc::Status ListBackends(grpc::ServerContext* context, const v1::ListBackendsRequest* request,
                            v1::ListBackendsResponse* response) override;
  grpc::Status DrawRandomStreams(grpc::ServerContext* context,
                                 const v1::DrawRandomStreamsRequest* request,
                                 v1::DrawRandomStreamsResponse* response) override;
  grpc::Status ListHosts(grpc::ServerContext* context, const v1::ListHostsRequest* request,
                         v1::ListHostsResponse* response) override;
  grpc::Status DrainHost(grpc::ServerContext* context, const v1::DrainHostRequest* request,
                         v1::Host* response) override;

 private:
  Api& api_;
  const std::function<std::string()> address_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_PARITY_SERVICE_H_
