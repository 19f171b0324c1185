#ifndef ZOOPARITY_CLIENTS_CLI_COMMANDS_COMMANDS_H_
#define ZOOPARITY_CLIENTS_CLI_COMMANDS_COMMANDS_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clients/cli/connection/endpoint.h"
#include "clients/cli/terminal/exit.h"
#include "server/workflows/gate/case_result.h"
#include "clients/cli/outputs/outputs.h"
#include "models/inputs/pack.h"
#include "server/app/service.h"
#include "server/fleet/agent.h"

// One function for each subcommand. main.cc parses the flags, and turns an error into its exit
// code.

namespace zooparity::cli {

inline constexpr const char* kDefaultAddress = "127.0.0.1:7460";
inline constexpr const char* kDefaultMetricsAddress = "127.0.0.1:7461";

using LabelFlags = std::map<std::string, std::string>;

// Those of compare, suite and benchmark.
struct GateFlags {
  // Checks the outputs, and reads the baseline.
  absl::StatusOr<Gate> Open() const;
  // Adds the labels of the CI job, then those of the flags. An empty value takes a label away.
  void Label(google::protobuf::Map<std::string, std::string>& labelled) const;

  Endpoint server;
  Outputs outputs = {.reproducers = kDefaultReproducers};
  std::string baseline;
  std::string fail_on = "any";
  LabelFlags labels;
  std::string request_id;
  // The paths are the server's, even where they exist here too.
  bool no_upload = false;
};

struct CompareFlags : GateFlags {
  v1::Comparison request;
  bool after_input = false;
};
absl::StatusOr<Exit> Compare(const CompareFlags& flags);

struct SuiteFlags : GateFlags {
  // Empty: the benchmark.
  std::string file;
  // Patterns for the names of the cases to run.
  std::vector<std::string> only;
  // Its sides and its deadline replace each case's.
  v1::Comparison overrides;
  // A folder for each run's HTML and JSON.
  std::string reports;
  // Another machine's result.
  std::string against;
};
absl::StatusOr<Exit> RunSuite(const SuiteFlags& flags);

struct ReplayFlags {
  v1::Comparison request;
  Endpoint server;
  Outputs outputs;
  bool shrink = false;
};
absl::StatusOr<Exit> Replay(ReplayFlags flags);

struct SweepFlags {
  v1::Comparison request;
  bool random = false;
  std::optional<double> seconds;
  std::optional<int> layers;
  bool in_full = false;
  Endpoint server;
  Outputs outputs = {.reproducers = kDefaultReproducers};
};
absl::StatusOr<Exit> RunSweep(const SweepFlags& flags);

struct SelfTestFlags {
  v1::Comparison request;
  Endpoint server;
};
absl::StatusOr<Exit> RunSelfTest(SelfTestFlags flags);

struct ServeFlags {
  std::string listen = kDefaultAddress;
  std::string metrics_listen = kDefaultMetricsAddress;
  std::string public_url;
  Access::Files access;
  bool insecure = false;
  double drain_seconds = 60;
  // All but its ports.
  Service::Options service = {.host = {.memory_wait = std::chrono::minutes(5)}};
};
absl::StatusOr<Exit> Serve(const ServeFlags& flags);

struct TokenFlags {
  std::string server = kDefaultAddress;
  bool link = false;
};
absl::StatusOr<Exit> PrintToken(const TokenFlags& flags);

struct AgentFlags {
  fleet::Agent::Options agent = {.slot = {.host = {.memory_wait = std::chrono::minutes(5)}}};
  double drain_seconds = 60;
};
absl::StatusOr<Exit> RunAgent(const AgentFlags& flags);

struct HostsFlags {
  Endpoint server = {kDefaultAddress};
  std::string name;
};
absl::StatusOr<Exit> ListHosts(const HostsFlags& flags);
absl::StatusOr<Exit> DrainHost(const HostsFlags& flags);
absl::StatusOr<Exit> ResumeHost(const HostsFlags& flags);

absl::StatusOr<Exit> ListBackends(const Endpoint& server);
absl::StatusOr<Exit> ListModels(const Endpoint& server, const std::string& name);

absl::StatusOr<Exit> PackImages(const PackOptions& options);

struct RunsFlags {
  Endpoint server = {kDefaultAddress};
  std::string run_id;
  Outputs outputs;
};
absl::StatusOr<Exit> ShowRun(const RunsFlags& flags);
absl::StatusOr<Exit> WatchRun(const RunsFlags& flags);
absl::StatusOr<Exit> CancelRun(const RunsFlags& flags);

struct ListRunsFlags {
  Endpoint server = {kDefaultAddress};
  v1::ListRunsRequest filter;
  std::string gate;
  LabelFlags labels;
  int limit = 20;
};
absl::StatusOr<Exit> ListRuns(const ListRunsFlags& flags);

struct DiffRunsFlags {
  Endpoint server = {kDefaultAddress};
  // Each is a run's id, or a file that --json wrote.
  std::string before;
  std::string after;
};
absl::StatusOr<Exit> DiffRuns(const DiffRunsFlags& flags);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_COMMANDS_COMMANDS_H_
