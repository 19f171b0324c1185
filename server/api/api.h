#ifndef ZOOPARITY_SERVER_API_API_H_
#define ZOOPARITY_SERVER_API_API_H_

#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "server/access/request_policy.h"
#include "server/api/queue_runner.h"
#include "server/api/suite_queue.h"
#include "server/fleet/fleet.h"
#include "server/runs/run_queue.h"

namespace zooparity {

// The calls of service.proto, under the server's policy and without a transport. The gRPC port and
// the web pages both make them, and so give the same answers. Thread-safe.
class Api {
 public:
  // All must outlive the Api.
  struct Parts {
    RunStore& store;
    RunQueue& runs;
    WorkerPool& pool;
    FileSources files;
    // Null if there is none.
    fleet::Fleet* fleet = nullptr;
    RequestPolicy policy;
    // The service is in its client's process, and so has no gauges that must hear of every case.
    bool is_local = false;
  };

  // The client's end of a streaming call.
  template <typename Event>
  struct Stream {
    std::function<void(const Event&)> send;
    StopCheck is_closed;
  };

  explicit Api(Parts parts);

  // Takes up the suites that an earlier server left unfinished. Call it once, before any suite is
  // submitted.
  absl::Status Start() { return suites_.Start(); }

  // For what needs no policy: getting, cancelling and awaiting runs and suites, and their reports.
  RunQueue& runs() { return parts_.runs; }
  SuiteQueue& suites() { return suites_; }
  ChunkStore& chunks() { return parts_.files.chunks; }
  const RequestPolicy& policy() const { return parts_.policy; }
  // Null if there is none.
  fleet::Fleet* fleet() { return parts_.fleet; }

  absl::StatusOr<v1::Run> SubmitRun(v1::SubmitRunRequest submission);
  // The request as it was submitted, without the defaults that Run.comparison has.
  absl::StatusOr<v1::Comparison> SubmissionOf(const std::string& run_id);
  absl::StatusOr<v1::ListRunsResponse> ListRuns(const v1::ListRunsRequest& request);
  // Up to `count` tracked runs of a case that have ended, of any seed and sides. Newest first.
  absl::StatusOr<std::vector<v1::Run>> RunsOfCase(const std::string& suite,
                                                  const std::string& case_name, int count);
  absl::StatusOr<v1::DiffRunsResponse> DiffRuns(const v1::DiffRunsRequest& request);
  absl::StatusOr<v1::MissingFiles> FindMissingFiles(const v1::FindMissingFilesRequest& request);

  absl::StatusOr<v1::Suite> ExpandSuite(const v1::RunSuiteRequest& request);
  // If it refuses a suite whose cases it knows, their gauges stop showing a pass.
  // `server` stands in for the request's own, if that is empty.
  absl::StatusOr<v1::SuiteRun> SubmitSuite(v1::RunSuiteRequest request, const std::string& server);
  absl::StatusOr<v1::ListSuitesResponse> ListSuites(const v1::ListSuitesRequest& request);

  absl::Status Sweep(v1::SweepRequest request, const Stream<v1::SweepEvent>& stream);
  absl::Status Shrink(const v1::ShrinkRequest& request, const Stream<v1::ShrinkEvent>& stream);

  // It starts each backend, so it may take seconds.
  v1::ListBackendsResponse ListBackends();
  absl::StatusOr<v1::DrawRandomStreamsResponse> DrawRandomStreams(
      const v1::DrawRandomStreamsRequest& request);

 private:
  absl::StatusOr<v1::RunSuiteRequest> PlanSuite(v1::RunSuiteRequest request, v1::Suite suite);
  absl::StatusOr<v1::Report> Replay(Runner& runner, const v1::Report& report,
                                    std::string reproducer);

  const Parts parts_;
  const QueueRunner::Target target_;
  SuiteQueue suites_;
  // Reading a model takes memory of twice its size, so these calls read one at a time.
  std::mutex reading_model_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_API_API_H_
