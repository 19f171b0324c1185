#ifndef ZOOPARITY_SERVER_RUNS_RUN_STORE_H_
#define ZOOPARITY_SERVER_RUNS_RUN_STORE_H_

#include <filesystem>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "server/runs/chunk_store.h"
#include "server/runs/disk_space.h"
#include "server/runs/run_tables.h"
#include "server/runs/state_folder.h"

namespace zooparity {

// A server's history. It makes room as DiskSpace does. If the disk is full all the same, it takes
// no new run, records how the accepted ones end, and holds in memory the reports that do not fit.
// Thread-safe.
class RunStore {
 public:
  // What a store with no folder keeps.
  static constexpr Retention kRetentionInMemory = {.runs = 200};
  static constexpr int64_t kReproducerBytesInMemory = int64_t{1} << 30;
  static constexpr size_t kMostUnsavedReports = 32;

  // In `folder`, or else in memory. It refuses a folder whose history is missing or damaged.
  static absl::StatusOr<std::unique_ptr<RunStore>> Open(
      const std::optional<std::filesystem::path>& folder, Retention retention = {});

  // Has `uploads`, which are in the same folder, give way to the history when the disk fills. Call
  // it before other threads use either.
  void ShareDiskWith(ChunkStore& uploads);
  // For each submission, accepted or not. See ChunkStore::NoteSubmitted.
  void NoteSubmitted(const v1::Comparison& request);

  bool IsDiskLow() const { return disk_ && disk_->IsLow(); }
  // Null for a store in memory.
  const StateFolder* folder() const { return folder_ ? &*folder_ : nullptr; }
  // For all that a full disk has no bearing on.
  RunTables& tables() { return tables_; }

  // Once it returns OK, the run is on the disk.
  absl::Status Add(const v1::Run& run, const v1::SubmitRunRequest& submission);
  // If there is no room for a run's first one, that is OK, and its reproducers count as dropped.
  absl::Status AddReproducer(const std::string& run_id, const std::string& name,
                             const std::string& file);
  absl::Status AddPart(const std::string& run_id, const std::string& name,
                       const std::string& bytes);
  // Keeps the first report of a fault until the run ends; see Sinks::fault.
  void KeepFault(const std::string& run_id, const v1::Report& report);
  std::optional<v1::Report> LoadFault(const std::string& run_id);
  // The error says why the run or its report is in memory only.
  absl::Status End(const v1::Run& run, const v1::Report* report);

  // As Add does for a run.
  absl::Status AddSuite(const v1::SuiteRun& suite, const std::string& key,
                        const v1::RunSuiteRequest& plan);
  // These two may use the reserve, as the report of an accepted run does.
  absl::Status AddCase(const std::string& suite_id, const v1::EndedCase& ended);
  absl::Status UpdateSuite(const v1::SuiteRun& suite);

  // Forgets what is too old, makes room, and saves what had no room before.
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

  RunStore(std::optional<StateFolder> folder, const std::string& path, const Retention& retention);

  // These need `writing_` held.
  absl::Status Store(int64_t bytes, const DiskSpace::Write& write);
  absl::Status StoreAccepted(const google::protobuf::Message& message,
                             const DiskSpace::Write& write);
  absl::Status DropReproducersInMemory();
  void CountDrop();
  absl::Status SaveWhole(const v1::Run& run, const v1::Report* report, const Totals& totals);

  const std::optional<StateFolder> folder_;
  const Retention retention_;
  RunTables tables_;
  // Both are absent for a store in memory.
  std::optional<DiskSpace> disk_;
  ChunkStore* uploads_ = nullptr;

  // Held by whoever writes, since each depends on the room that is left.
  std::mutex writing_;
  // Guards the rest; only a writer changes them.
  mutable std::mutex mutex_;
  // Newest first.
  std::list<Unsaved> unsaved_;
  Totals totals_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_STORE_H_
