#ifndef ZOOPARITY_SERVER_RPC_PARITY_SERVICE_H_
#define ZOOPARITY_SERVER_RPC_PARITY_SERVICE_H_

#include <mutex>

#include "server/access/request_policy.h"
#include "server/fleet/fleet.h"
#include "server/runs/run_queue.h"
#include "zooparity/v1/service.grpc.pb.h"

namespace zooparity {

// The gRPC edge. All that it is given must outlive it, and `fleet` may be null.
class ParityService final : public v1::Parity::Service {
 public:
  ParityService(RunQueue& runs, WorkerPool& pool, FileSources files, fleet::Fleet* fleet,
                RequestPolicy policy)
      : runs_(runs),
        pool_(pool),
        files_(std::move(files)),
        fleet_(fleet),
        policy_(std::move(policy)) {}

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
  RunQueue& runs_;
  WorkerPool& pool_;
  const FileSources files_;
  fleet::Fleet* const fleet_;
  const RequestPolicy policy_;
  // Reading a model takes memory of twice its size, so FindMissingFiles reads one at a time.
  std::mutex reading_model_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_PARITY_SERVICE_H_
