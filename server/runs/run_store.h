#ifndef ZOOPARITY_SERVER_RUNS_RUN_STORE_H_
#define ZOOPARITY_SERVER_RUNS_RUN_STORE_H_

#include <filesystem>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/runs/run_tables.h"
#include "server/runs/state_folder.h"

namespace zooparity {

// A server's history. On a full disk it takes no new run, records how the accepted ones end, and
// holds their reports in memory until there is room. Thread-safe.
class RunStore {
 public:
  static constexpr Retention kRetentionInMemory = {.runs = 200,
                                                   .reproducer_bytes = int64_t{1} << 30};
  static constexpr size_t kMostUnsavedReports = 32;

  // In `folder`, or else in memory.
  static absl::StatusOr<std::unique_ptr<RunStore>> Open(
      const std::optional<std::filesystem::path>& folder, Retention retention = {});

  // Null for a store in memory.
  const StateFolder* folder() const { return folder_ ? &*folder_ : nullptr; }
  // For all that a full disk has no bearing on.
  RunTables& tables() { return tables_; }

  // Once it returns OK, the run is on the disk.
  absl::Status Add(const v1::Run& run, const v1::SubmitRunRequest& submission);
  absl::Status AddReproducer(const std::string& run_id, const std::string& name,
                             const std::string& file);
  absl::Status AddPart(const std::string& run_id, const std::string& name,
                       const std::string& bytes);
  // The error says why the run or its report is in memory only.
  absl::Status End(const v1::Run& run, const v1::Report* report);

  // Forgets what is too old, and saves what had no room before.
  absl::Status Tidy();

  absl::StatusOr<v1::Run> Load(const std::string& run_id);
  // For a run that has finished.
  absl::StatusOr<v1::Report> LoadReport(const std::string& run_id);

  Totals totals() const;
  size_t unsaved_runs() const;

 private:
  struct Unsaved {
    v1::Run run;
    std::optional<v1::Report> report;
    Totals totals;
  };

  RunStore(std::optional<StateFolder> folder, const std::string& path, const Retention& retention)
      : folder_(std::move(folder)), retention_(retention), tables_(path) {}

  absl::Status FillReserve() const { return folder_ ? folder_->FillReserve() : absl::OkStatus(); }
  // Gives the reserve up, and tries again, if `write` finds the disk full.
  absl::Status WithReserve(const std::function<absl::Status()>& write) const;
  absl::Status SaveWhole(const v1::Run& run, const v1::Report* report, const Totals& totals);

  const std::optional<StateFolder> folder_;
  const Retention retention_;
  RunTables tables_;

  // Held by whoever writes, since each depends on what is left of the reserve.
  std::mutex writing_;
  // Guards the rest; only a writer changes them.
  mutable std::mutex mutex_;
  // Newest first.
  std::list<Unsaved> unsaved_;
  Totals totals_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_STORE_H_
