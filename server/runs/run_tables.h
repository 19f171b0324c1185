#ifndef ZOOPARITY_SERVER_RUNS_RUN_TABLES_H_
#define ZOOPARITY_SERVER_RUNS_RUN_TABLES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "server/runs/database.h"
#include "server/runs/totals.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Which of the runs that have ended are kept. Each limit is off where it is 0.
struct Retention {
  // The latest tracked run of each case is kept on top of these, so that ad-hoc runs cannot push it
  // out.
  int64_t runs = 0;
  int64_t days = 0;
  int64_t reproducer_bytes = 0;
};

// The schema of runs.sqlite, and every statement on it. Each call is one transaction. Thread-safe.
class RunTables {
 public:
  static constexpr int kSchemaVersion = 2;

  explicit RunTables(const std::string& path) : database_(path, "runs") {}

  // Creates the tables, or brings those of an earlier release up to date.
  absl::Status Migrate();

  absl::Status Add(const v1::Run& run, const v1::SubmitRunRequest& submission);
  // For a run that has not ended.
  absl::Status Update(const v1::Run& run);
  // May be called again, to add a report that did not fit; `totals` count only the first time.
  absl::Status End(const v1::Run& run, const v1::Report* report, const Totals& totals);
  absl::Status AddReproducer(const std::string& run_id, const std::string& name,
                             const std::string& file);
  // What an agent has sent of a run. It is kept until the run ends.
  absl::Status AddPart(const std::string& run_id, const std::string& name,
                       const std::string& bytes);
  absl::Status Prune(const Retention& retention);

  // Each is NotFound if there is none.
  absl::StatusOr<v1::Run> Load(const std::string& run_id);
  absl::StatusOr<v1::Run> LoadByRequestId(const std::string& request_id);
  absl::StatusOr<v1::SubmitRunRequest> LoadSubmission(const std::string& run_id);
  // Empty if none was stored.
  absl::StatusOr<v1::Report> LoadReport(const std::string& run_id);
  absl::StatusOr<std::string> LoadReproducer(const std::string& run_id, const std::string& name);

  absl::StatusOr<std::string> LoadPart(const std::string& run_id, const std::string& name);

  // Up to `count` runs that match, newest first.
  absl::StatusOr<std::vector<v1::Run>> List(const v1::ListRunsRequest& request, int count);
  // Both are oldest first. The second gives the last run with a verdict, and the last with none, of
  // each case; or for ad-hoc runs of each model with its sides. It gives up to `count` in all.
  absl::StatusOr<std::vector<v1::Run>> ListUnended();
  absl::StatusOr<std::vector<v1::Run>> ListLatest(bool tracked, int count);
  absl::StatusOr<Totals> LoadTotals();

 private:
  absl::Status CreateVersion1();
  absl::Status UpgradeToVersion2();
  absl::Status Index(const v1::Run& run, const v1::SubmitRunRequest& submission);
  absl::Status IndexEnd(const v1::Run& run, const Totals& totals);
  absl::Status Forget(const std::string& run_id);

  Database database_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_TABLES_H_
