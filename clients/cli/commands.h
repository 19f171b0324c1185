#ifndef ZOOPARITY_CLIENTS_CLI_COMMANDS_H_
#define ZOOPARITY_CLIENTS_CLI_COMMANDS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "models/inputs/pack.h"
#include "server/runs/chunk_store.h"
#include "zooparity/v1/report.pb.h"

// One function for each subcommand. main.cc parses the flags, and turns an error into its exit
// code.

namespace zooparity::cli {

enum class Exit { kPass = 0, kFault = 1, kBadInput = 2, kNoVerdict = 3 };

inline constexpr const char* kDefaultAddress = "127.0.0.1:7460";
inline constexpr const char* kDefaultMetricsAddress = "127.0.0.1:7461";

inline constexpr const char* kDefaultReproducers = "zooparity-reproducers";

// The files to write. Each is empty if it is not wanted.
struct Outputs {
  std::string json;
  // A folder.
  std::string reproducers;
};

struct CompareFlags {
  v1::Comparison request;
  // Empty: a service in this process.
  std::string server;
  Outputs outputs = {.reproducers = kDefaultReproducers};
  // The paths are the server's, even where they exist here too.
  bool no_upload = false;
};
absl::StatusOr<Exit> Compare(const CompareFlags& flags);

struct ReplayFlags {
  v1::Comparison request;
  std::string server;
  Outputs outputs;
  bool shrink = false;
};
absl::StatusOr<Exit> Replay(ReplayFlags flags);

struct SelfTestFlags {
  v1::Comparison request;
  std::string server;
};
absl::StatusOr<Exit> RunSelfTest(SelfTestFlags flags);

struct ServeFlags {
  std::string listen = kDefaultAddress;
  std::string metrics_listen = kDefaultMetricsAddress;
  std::string state;
  std::vector<std::string> data_roots;
  int64_t upload_limit_mib = ChunkStore::kDefaultCapacity >> 20;
  bool allow_injection = false;
  bool insecure = false;
};
absl::StatusOr<Exit> Serve(const ServeFlags& flags);

absl::StatusOr<Exit> ListBackends(const std::string& server);
absl::StatusOr<Exit> ListModels(const std::string& server, const std::string& name);

absl::StatusOr<Exit> PackImages(const PackOptions& options);

struct RunsFlags {
  std::string server = kDefaultAddress;
  std::string run_id;
  Outputs outputs;
  int limit = 20;
};
absl::StatusOr<Exit> ListRuns(const RunsFlags& flags);
absl::StatusOr<Exit> ShowRun(const RunsFlags& flags);
absl::StatusOr<Exit> WatchRun(const RunsFlags& flags);
absl::StatusOr<Exit> CancelRun(const RunsFlags& flags);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_COMMANDS_H_
