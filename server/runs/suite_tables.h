#ifndef ZOOPARITY_SERVER_RUNS_SUITE_TABLES_H_
#define ZOOPARITY_SERVER_RUNS_SUITE_TABLES_H_

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "server/runs/database.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// The statements on the suites in runs.sqlite. Their tables are made with the first suite, so that
// a folder without them opens unchanged, even on a full disk. Thread-safe.
class SuiteTables {
 public:
  // `database` must outlive it.
  explicit SuiteTables(Database& database) : database_(database) {}

  // Before any other call.
  absl::Status Open();

  // `plan` has the suite's cases, uploads and baseline. `key` may be empty.
  absl::Status Add(const v1::SuiteRun& suite, const std::string& key,
                   const v1::RunSuiteRequest& plan);
  absl::Status Update(const v1::SuiteRun& suite);
  // Adds nothing if the case is there.
  absl::Status AddCase(const std::string& suite_id, const v1::EndedCase& ended);

  // Forgets the suites that ended before `oldest`, in microseconds since 1970, and those that are
  // not among the latest `count`, unless that is 0. It works on a full disk.
  absl::Status Prune(int64_t oldest, int64_t count);

  // Each is NotFound if there is none. The second gives the latest with that key.
  absl::StatusOr<v1::SuiteRun> Load(const std::string& suite_id);
  absl::StatusOr<v1::SuiteRun> LoadByKey(const std::string& key);
  absl::StatusOr<v1::RunSuiteRequest> LoadPlan(const std::string& suite_id);
  // In order, up to the first that is not stored.
  absl::StatusOr<std::vector<v1::EndedCase>> LoadCases(const std::string& suite_id);

  // Up to `count` suites that were submitted before `after`, or the latest. Newest first.
  absl::StatusOr<std::vector<v1::SuiteRun>> List(const std::string& after, int count);
  // Oldest first.
  absl::StatusOr<std::vector<v1::SuiteRun>> ListUnended();

 private:
  // As Database::Query, but with no rows while there are no tables.
  absl::StatusOr<std::vector<std::string>> Select(const std::string& sql,
                                                  const std::vector<Database::Value>& values = {});

  Database& database_;
  std::atomic<bool> has_tables_ = false;
};

// The values of Comparison.uploads in all of its cases.
std::vector<std::string> UploadsOf(const v1::Suite& suite);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_SUITE_TABLES_H_
