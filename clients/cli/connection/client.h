#ifndef ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_H_
#define ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_H_

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "clients/cli/connection/endpoint.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity::cli {

// The API as plain calls, which wait out a restart of the server. Thread-safe.
class Client {
 public:
  // With an empty address it starts the service in this process, and speaks gRPC to that.
  static absl::StatusOr<Client> Connect(const Endpoint& server);

  // From now on, a server that is away is an error at once.
  void StopWaiting() const;

  absl::StatusOr<v1::Run> Submit(const v1::Comparison& request,
                                 const std::string& request_id) const;
  // Tells the server why a request cannot be sent. See SubmitRunRequest.refusal.
  void Refuse(const v1::Comparison& request, const std::string& reason) const;
  absl::StatusOr<v1::Digests> FindMissingChunks(const v1::Digests& digests) const;
  // Returns its digest.
  absl::StatusOr<std::string> PutChunk(const std::string& bytes) const;
  absl::StatusOr<v1::MissingFiles> FindMissingFiles(const v1::Comparison& request) const;

  // Calls `on_change` until the run has ended, and returns it as it ended.
  absl::StatusOr<v1::Run> Watch(const std::string& run_id,
                                const std::function<void(const v1::Run&)>& on_change) const;
  absl::StatusOr<v1::Run> Get(const std::string& run_id) const;
  absl::StatusOr<v1::Report> GetReport(const std::string& run_id) const;
  absl::StatusOr<std::string> GetReproducer(const std::string& run_id,
                                            const std::string& name) const;
  absl::StatusOr<v1::Run> Cancel(const std::string& run_id) const;
  absl::StatusOr<v1::ListRunsResponse> ListRuns(const v1::ListRunsRequest& request) const;
  absl::StatusOr<v1::DiffRunsResponse> DiffRuns(const std::string& before,
                                                const std::string& after) const;

  // Both give `on_event` each case once, and return the last event, whatever the gate says. The
  // request must have an id.
  using OnSuiteEvent = std::function<void(const v1::SuiteEvent&)>;
  absl::StatusOr<v1::SuiteEvent> RunSuite(const v1::RunSuiteRequest& request,
                                          const OnSuiteEvent& on_event) const;
  absl::StatusOr<v1::SuiteEvent> WatchSuite(const std::string& suite_id,
                                            const OnSuiteEvent& on_event) const;
  absl::StatusOr<v1::SuiteEvent> GetSuite(const std::string& suite_id) const;
  absl::StatusOr<v1::SuiteRun> CancelSuite(const std::string& suite_id) const;
  absl::StatusOr<v1::ListSuitesResponse> ListSuites(const v1::ListSuitesRequest& request) const;

  // Both begin again if the server restarts, but for a sweep that has found a bug, which it might
  // not find again. `stop` ends the call.
  absl::StatusOr<v1::SweepReport> Sweep(
      const v1::SweepRequest& request, const std::stop_token& stop,
      const std::function<void(const v1::SweepEvent&)>& on_event) const;
  absl::StatusOr<v1::Shrunk> Shrink(const std::string& run_id, const std::stop_token& stop,
                                    const std::function<void(const v1::Progress&)>& show) const;

  absl::StatusOr<v1::ListModelsResponse> ListModels(const std::string& name) const;
  absl::StatusOr<v1::ListBackendsResponse> ListBackends() const;
  absl::StatusOr<v1::ListHostsResponse> ListHosts() const;
  absl::StatusOr<v1::Host> DrainHost(const std::string& name, bool resume) const;
  absl::StatusOr<v1::DrawRandomStreamsResponse> DrawRandomStreams(
      const v1::DrawRandomStreamsRequest& request) const;

 private:
  struct Connection;

  explicit Client(std::shared_ptr<Connection> connection) : connection_(std::move(connection)) {}

  std::shared_ptr<Connection> connection_;
};

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_CONNECTION_CLIENT_H_
