#ifndef ZOOPARITY_SERVER_RUNS_RUN_STORE_H_
#define ZOOPARITY_SERVER_RUNS_RUN_STORE_H_

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/descriptor.h"
#include "server/runs/database.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Runs and their reports, in SQLite. Thread-safe.
class RunStore {
 public:
  static constexpr int kSchemaVersion = 1;
  // Without a state folder, older runs that have ended are forgotten.
  static constexpr int kRunsKeptInMemory = 200;
  // And so are older reproducers.
  static constexpr int64_t kReproducerBytesKeptInMemory = int64_t{1} << 30;

  // In `folder`, which is created if need be and which no other server may hold; or in memory.
  static absl::StatusOr<std::unique_ptr<RunStore>> Open(
      const std::optional<std::filesystem::path>& folder);

  // Adds a run, or replaces the one of that id.
  absl::Status Save(const v1::Run& run, const v1::Report* report = nullptr);

  // Both are NotFound for an unknown id.
  absl::StatusOr<v1::Run> Load(const std::string& run_id);
  absl::StatusOr<v1::Report> LoadReport(const std::string& run_id);

  absl::Status SaveReproducer(const std::string& run_id, const std::string& name,
                              const std::string& file);
  absl::StatusOr<std::string> LoadReproducer(const std::string& run_id, const std::string& name);

  // Up to `count` runs, newest first: those before the run `after`, unless that is empty.
  absl::StatusOr<std::vector<v1::Run>> List(const std::string& after, int count);
  // Oldest first.
  absl::StatusOr<std::vector<v1::Run>> ListUnended();

 private:
  RunStore(Descriptor lock, const std::string& path);

  absl::Status CreateSchema();
  // Not valid for a store in memory.
  const Descriptor lock_;
  Database database_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_STORE_H_
