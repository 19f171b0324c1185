#ifndef ZOOPARITY_SERVER_RUNS_DISK_SPACE_H_
#define ZOOPARITY_SERVER_RUNS_DISK_SPACE_H_

#include <atomic>
#include <cstdint>
#include <functional>

#include "server/runs/chunk_store.h"
#include "server/runs/run_tables.h"
#include "server/runs/state_folder.h"

namespace zooparity {

// Keeps room on the disk of a state folder. As the disk fills, it first warns, then drops the
// uploads that no run needs, and then the reproducers of the oldest runs. It never drops a report.
// One thread at a time, except for the const methods.
class DiskSpace {
 public:
  using Write = std::function<absl::Status()>;

  // Both must outlive it. `on_drop` is called for each run whose reproducers it drops.
  DiskSpace(const StateFolder& folder, RunTables& tables, std::function<void()> on_drop);

  // `uploads` is on the same disk, and must outlive all use of this.
  void Include(ChunkStore& uploads) { uploads_ = &uploads; }

  // Whether so little is free that it warns.
  bool IsLow() const;

  // Restores the margin and the reserve.
  absl::Status Tidy();

  // Each runs a `write` of about `bytes`. For an ordinary one it makes room. The report of a run
  // that was accepted may also use most of the reserve, and a verdict all of it.
  absl::Status Store(int64_t bytes, const Write& write);
  absl::Status StoreReport(int64_t bytes, const Write& write);
  absl::Status StoreVerdict(const Write& write);

  absl::Status Drop(const RunTables::Reproducers& files);

  // For the journal of a deletion.
  void SpendReserve() const;

 private:
  // Frees what it can, so that `bytes` fit and leave a margin. ResourceExhausted if they do not fit
  // at all, and then no reproducer is dropped for them.
  absl::Status MakeRoom(int64_t bytes);
  // Frees `wanted` bytes if it can. ResourceExhausted if not even `needed` can be freed.
  absl::Status Free(int64_t needed, int64_t wanted);
  int64_t EvictUploads(int64_t bytes);
  int64_t WarningLevel(const StateFolder::Space& space) const;
  void LogIfChanged();

  const StateFolder& folder_;
  RunTables& tables_;
  const std::function<void()> on_drop_;
  ChunkStore* uploads_ = nullptr;
  std::atomic<int64_t> largest_write_ = 0;
  bool has_warned_ = false;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_DISK_SPACE_H_
