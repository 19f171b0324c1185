#include "server/runs/disk_space.h"

#include <algorithm>
#include <iostream>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

using Space = StateFolder::Space;

constexpr int64_t kMiB = 1 << 20, kGiB = 1 << 30;
// The part of the reserve that only verdicts and deletions may use. Without it no run is accepted.
constexpr int64_t kLeastReserve = 4 * kMiB;

// With less free than this, it drops.
int64_t Margin(const Space& space) { return std::min(space.size / 10, kGiB); }
int64_t WholeReserve(const Space& space) {
  return std::clamp(space.size / 20, kLeastReserve, 64 * kMiB);
}

// With SQLite's own pages and its journal.
int64_t OnDisk(int64_t bytes) { return bytes + bytes / 128 + kMiB / 4; }

std::string InMiB(int64_t bytes) {
  return absl::StrFormat("%.1f MiB", static_cast<double>(bytes) / kMiB);
}

// In one piece, since other threads log too.
void Log(const std::string& line) { std::cerr << "zooparity: " + line + "\n"; }

}  // namespace

DiskSpace::DiskSpace(const StateFolder& folder, RunTables& tables, std::function<void()> on_drop)
    : folder_(folder), tables_(tables), on_drop_(std::move(on_drop)) {
  tables_.OnFullDisk([this] {
    SpendReserve();
    EvictUploads(kLeastReserve);
  });
}

// One large write must not take the disk from above this level to below the margin.
int64_t DiskSpace::WarningLevel(const Space& space) const {
  return std::min(space.size / 5, 4 * kGiB) + std::min(largest_write_.load(), space.size / 4);
}

bool DiskSpace::IsLow() const {
  const std::optional<Space> space = folder_.space();
  return space && space->free < WarningLevel(*space);
}

void DiskSpace::SpendReserve() const { folder_.SpendReserve(kLeastReserve); }

void DiskSpace::LogIfChanged() {
  const std::optional<Space> space = folder_.space();
  if (!space) return;
  const std::string disk = "the disk of " + Printable(folder_.path().native());
  // The gap between the two levels keeps a disk that hovers at one from filling the log.
  if (!has_warned_ && space->free < WarningLevel(*space)) {
    has_warned_ = true;
    Log(absl::StrCat(disk, " is nearly full: ", InMiB(space->free), " are free; below ",
                     InMiB(Margin(*space)),
                     " the server drops unused uploads, and then the oldest reproducers"));
  } else if (has_warned_ && space->free > WarningLevel(*space) / 2 * 3) {
    has_warned_ = false;
    Log(absl::StrCat(disk, " has room again: ", InMiB(space->free), " are free"));
  }
}

absl::Status DiskSpace::MakeRoom(int64_t bytes) {
  largest_write_ = std::max(largest_write_.load(), bytes);
  LogIfChanged();
  absl::Status status;
  if (const std::optional<Space> space = folder_.space()) {
    const int64_t room =
        space->free - std::max<int64_t>(kLeastReserve - folder_.ReservedBytes(), 0);
    const int64_t needed = OnDisk(bytes) - room, wanted = needed + Margin(*space);
    if (wanted > 0) status = Free(needed, wanted);
  }
  if (!folder_.Reserve(kLeastReserve)) status.Update(FullDiskError("runs"));
  return status;
}

absl::Status DiskSpace::Tidy() {
  RETURN_IF_ERROR(MakeRoom(0));
  if (const std::optional<Space> space = folder_.space()) {
    const int64_t spare = space->free - Margin(*space) - kLeastReserve;
    folder_.Reserve(std::min(folder_.ReservedBytes() + spare, WholeReserve(*space)));
  }
  return absl::OkStatus();
}

absl::Status DiskSpace::Free(int64_t needed, int64_t wanted) {
  ASSIGN_OR_RETURN(int64_t freed, tables_.Shrink());
  if (freed < wanted) freed += EvictUploads(wanted - freed);
  if (freed >= wanted) return absl::OkStatus();

  ASSIGN_OR_RETURN(const std::vector<RunTables::Reproducers> oldest,
                   tables_.OldestReproducers(wanted - freed));
  int64_t most = freed;
  for (const RunTables::Reproducers& files : oldest) most += files.bytes;
  if (most < needed) return FullDiskError("runs");
  for (const RunTables::Reproducers& files : oldest) {
    // The client of the latest may be about to fetch them, so they do not go for the margin alone.
    if (freed >= (files.are_latest ? needed : wanted)) break;
    RETURN_IF_ERROR(Drop(files));
    freed += files.bytes;
  }
  return absl::OkStatus();
}

absl::Status DiskSpace::Drop(const RunTables::Reproducers& files) {
  RETURN_IF_ERROR(tables_.DropReproducers(files.run_id));
  on_drop_();
  Log(absl::StrCat("dropped the reproducers of run ", files.run_id, " (", InMiB(files.bytes),
                   ") for lack of disk space; its report is kept"));
  return tables_.Shrink().status();
}

// If this fails, reproducers can still go.
int64_t DiskSpace::EvictUploads(int64_t bytes) {
  if (uploads_ == nullptr) return 0;
  const absl::StatusOr<std::vector<std::string>> needed = tables_.UploadsOfUnended();
  return needed.ok() ? uploads_->Evict(bytes, *needed).value_or(0) : 0;
}

absl::Status DiskSpace::Store(int64_t bytes, const Write& write) {
  const std::optional<Space> space = folder_.space();
  const bool seems_to_fit = !space || space->free >= OnDisk(bytes) + kLeastReserve;
  absl::Status status = MakeRoom(bytes);
  if (status.ok()) status = write();
  // A quota does not show in the free space.
  if (absl::IsResourceExhausted(status) && seems_to_fit) {
    RETURN_IF_ERROR(Free(OnDisk(bytes), OnDisk(bytes) + kLeastReserve));
    status = folder_.Reserve(kLeastReserve) ? write() : FullDiskError("runs");
  }
  LogIfChanged();
  return status;
}

absl::Status DiskSpace::StoreReport(int64_t bytes, const Write& write) {
  absl::Status status = Store(bytes, write);
  if (!absl::IsResourceExhausted(status) || folder_.ReservedBytes() - OnDisk(bytes) < kLeastReserve)
    return status;
  folder_.SpendReserve(OnDisk(bytes));
  return write();
}

absl::Status DiskSpace::StoreVerdict(const Write& write) {
  absl::Status status = write();
  if (!absl::IsResourceExhausted(status)) return status;
  SpendReserve();
  return write();
}

}  // namespace zooparity
