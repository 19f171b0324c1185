#ifndef ZOOPARITY_SERVER_RUNS_RUN_TABLES_H_
#define ZOOPARITY_SERVER_RUNS_RUN_TABLES_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "server/runs/database.h"
#include "server/runs/run_schema.h"
#include "server/runs/suite_tables.h"
#include "server/runs/totals.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// Which of the runs that have ended are kept. Each limit is off where it is 0.
struct Retention {
  // The latest tracked run of each case is kept on top of these, so that ad-hoc runs cannot push it
  // out. As many suites are kept.
  int64_t runs = 0;
  int64_t days = 0;
};

// The statements on runs.sqlite, whose tables run_schema.h describes. Each call is one transaction.
// Thread-safe.
class RunTables {
 public:
  // All those of one run.
  struct Reproducers {
    std::string run_id;
    int64_t bytes = 0;
    // No run that has ended has newer ones.
    bool are_latest = false;
  };

  explicit RunTables(const std::string& path) : database_(path, "runs") {}

  // For a file that should hold a history, and has `file_bytes`. DataLoss if it does not.
  absl::Status CheckWhole(const std::function<int64_t()>& file_bytes) {
    return CheckRunsFile(database_, file_bytes);
  }
  // Before any other call. Creates the tables if there are none.
  absl::Status Open();

  SuiteTables& suites() { return suites_; }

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

  // These three work on a full disk. The second leaves the file as large as it was, and the third
  // returns how many bytes it gave back to the disk.
  absl::Status Prune(const Retention& retention);
  // Notes it in the run, and in the totals.
  absl::Status DropReproducers(const std::string& run_id);
  absl::StatusOr<int64_t> Shrink();
  void OnFullDisk(std::function<void()> free_space) { database_.OnFullDisk(std::move(free_space)); }

  // Of runs that have ended, oldest first: as many as have `bytes` together.
  absl::StatusOr<std::vector<Reproducers>> OldestReproducers(int64_t bytes);
  // Of one run, without its parts; or of all runs.
  absl::StatusOr<int64_t> ReproducerBytes(const std::string& run_id);
  absl::StatusOr<int64_t> ReproducerBytes();
  absl::StatusOr<bool> AreReproducersDropped(const std::string& run_id);
  // The values of Comparison.uploads in the runs and suites that have not ended.
  absl::StatusOr<std::vector<std::string>> UploadsOfUnended();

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
  // Both are newest first, and give tracked runs that have ended. The second gives the last of each
  // case, seed and sides on that branch that has a verdict, and is not of `except_commit`.
  absl::StatusOr<std::vector<v1::Run>> ListOfCase(const std::string& suite,
                                                  const std::string& case_name, int count);
  absl::StatusOr<std::vector<v1::Run>> ListLatestOfSuite(const std::string& suite,
                                                         const std::string& branch,
                                                         const std::string& except_commit);
  absl::StatusOr<Totals> LoadTotals();

 private:
  absl::Status Index(const v1::Run& run, const v1::SubmitRunRequest& submission);
  absl::Status IndexEnd(const v1::Run& run, const Totals& totals);
  absl::Status Count(const Totals& totals);
  absl::Status Forget(const std::string& run_id);
  // Sets what only the run's tags hold, since changing a run's row writes its report again.
  absl::Status FillIn(v1::Run& run);
  v1::Gate GateOfOlderRun(const v1::Run& run);
  absl::Status Tag(const std::string& run_id, const std::string& tag);
  // As List, but the runs are not filled in, and include older ones that may not match.
  absl::StatusOr<std::vector<v1::Run>> ListByTags(const v1::ListRunsRequest& request, int count);

  Database database_;
  SuiteTables suites_{database_};
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_TABLES_H_
