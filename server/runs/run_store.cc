#include "server/runs/run_store.h"

#include <iterator>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr const char* kFaultPart = "fault";

namespace fs = std::filesystem;

// A run is accepted only while there is room for a usual report.
constexpr int64_t kUsualReportBytes = 1 << 20;

// A new history gets its name once it has its tables, so that an empty file is always a loss.
absl::Status CreateOrCheckHistory(const StateFolder& folder) {
  const fs::path path = folder.path() / kRunsFile;
  std::error_code error;
  if (fs::exists(path, error)) {
    const auto bytes = [&] { return static_cast<int64_t>(fs::file_size(path, error)); };
    return bytes() == 0 ? absl::DataLossError("it is empty") : RunTables(path).CheckWhole(bytes);
  }
  if (error) return absl::InternalError(error.message());
  if (folder.HadHistory())
    return absl::DataLossError("it is missing, and the folder had a history");
  const fs::path draft = path.native() + ".new";
  RETURN_IF_ERROR(RunTables(draft).Open());
  fs::rename(draft, path, error);
  return error ? absl::InternalError(error.message()) : absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunStore>> RunStore::Open(const std::optional<fs::path>& folder,
                                                         Retention retention) {
  const std::string path = folder ? (*folder / kRunsFile).string() : ":memory:";
  const auto refuse = [&](const absl::Status& status) {
    return absl::InvalidArgumentError(absl::StrCat(
        "cannot use ", path, ": ", status.message(),
        absl::IsDataLoss(status) ? "; restore it from a backup, or move all the folder's files "
                                   "away to begin a new history"
                                 : ""));
  };
  std::optional<StateFolder> claimed;
  if (folder) {
    ASSIGN_OR_RETURN(claimed, StateFolder::Claim(*folder));
    if (const absl::Status status = CreateOrCheckHistory(*claimed); !status.ok())
      return refuse(status);
  } else if (retention.runs == 0) {
    retention.runs = kRetentionInMemory.runs;
  }
  std::unique_ptr<RunStore> store(new RunStore(std::move(claimed), path, retention));
  if (const absl::Status status = store->tables_.Open(); !status.ok()) return refuse(status);
  ASSIGN_OR_RETURN(store->totals_, store->tables_.LoadTotals());
  return store;
}

RunStore::RunStore(std::optional<StateFolder> folder, const std::string& path,
                   const Retention& retention)
    : folder_(std::move(folder)), retention_(retention), tables_(path) {
  if (folder_) disk_.emplace(*folder_, tables_, [this] { CountDrop(); });
}

void RunStore::ShareDiskWith(ChunkStore& uploads) {
  if (!disk_) return;
  uploads_ = &uploads;
  disk_->Include(uploads);
  const auto store = [this](int64_t bytes, const DiskSpace::Write& write) {
    const std::lock_guard writing(writing_);
    return Store(bytes, write);
  };
  uploads.Share({store, std::bind_front(&DiskSpace::SpendReserve, &*disk_)});
}

void RunStore::NoteSubmitted(const v1::Comparison& request) {
  if (uploads_ == nullptr) return;
  std::vector<std::string> uploads;
  for (const auto& [path, upload] : request.uploads()) uploads.push_back(upload);
  uploads_->NoteSubmitted(uploads);
}

absl::Status RunStore::Store(int64_t bytes, const DiskSpace::Write& write) {
  return disk_ ? disk_->Store(bytes, write) : write();
}

absl::Status RunStore::Add(const v1::Run& run, const v1::SubmitRunRequest& submission) {
  const std::lock_guard writing(writing_);
  const auto bytes = static_cast<int64_t>(run.ByteSizeLong() + submission.ByteSizeLong());
  return Store(bytes + kUsualReportBytes, [&] { return tables_.Add(run, submission); });
}

absl::Status RunStore::AddReproducer(const std::string& run_id, const std::string& name,
                                     const std::string& file) {
  const std::lock_guard writing(writing_);
  ASSIGN_OR_RETURN(const bool dropped, tables_.AreReproducersDropped(run_id));
  if (dropped) return absl::OkStatus();
  absl::Status status =
      Store(std::ssize(file), [&] { return tables_.AddReproducer(run_id, name, file); });
  if (!disk_ || !absl::IsResourceExhausted(status)) return status;
  // Those that did fit are worth more than a note on this one.
  ASSIGN_OR_RETURN(const int64_t stored, tables_.ReproducerBytes(run_id));
  return stored > 0 ? status : disk_->Drop({run_id, std::ssize(file)});
}

absl::Status RunStore::AddPart(const std::string& run_id, const std::string& name,
                               const std::string& bytes) {
  const std::lock_guard writing(writing_);
  return Store(std::ssize(bytes), [&] { return tables_.AddPart(run_id, name, bytes); });
}

void RunStore::KeepFault(const std::string& run_id, const v1::Report& report) {
  // On a full disk the run goes on without it.
  if (!LoadFault(run_id)) AddPart(run_id, kFaultPart, report.SerializeAsString()).IgnoreError();
}

std::optional<v1::Report> RunStore::LoadFault(const std::string& run_id) {
  const absl::StatusOr<std::string> stored = tables_.LoadPart(run_id, kFaultPart);
  v1::Report report;
  return stored.ok() && report.ParseFromString(*stored) ? std::optional(report) : std::nullopt;
}

absl::Status RunStore::End(const v1::Run& run, const v1::Report* report) {
  const Totals added = TotalsOf(run, report);
  const std::lock_guard writing(writing_);
  absl::Status saved = SaveWhole(run, report, added);
  // The verdict alone, so that the run is not started again after a restart.
  if (!saved.ok() && disk_)
    disk_->StoreVerdict([&] { return tables_.End(run, nullptr, added); }).IgnoreError();

  const std::lock_guard lock(mutex_);
  for (const auto& [name, value] : added) totals_[name] += value;
  if (saved.ok()) return saved;
  unsaved_.push_front({run, report == nullptr ? std::nullopt : std::optional(*report), added});
  if (unsaved_.size() > kMostUnsavedReports)
    std::next(unsaved_.begin(), kMostUnsavedReports)->report.reset();
  return saved;
}

absl::Status RunStore::AddSuite(const v1::SuiteRun& suite, const std::string& key,
                                const v1::RunSuiteRequest& plan) {
  const std::lock_guard writing(writing_);
  return Store(static_cast<int64_t>(plan.ByteSizeLong()) + kUsualReportBytes,
               [&] { return tables_.suites().Add(suite, key, plan); });
}

absl::Status RunStore::AddCase(const std::string& suite_id, const v1::EndedCase& ended) {
  const std::lock_guard writing(writing_);
  return StoreAccepted(ended, [&] { return tables_.suites().AddCase(suite_id, ended); });
}

absl::Status RunStore::UpdateSuite(const v1::SuiteRun& suite) {
  const std::lock_guard writing(writing_);
  return StoreAccepted(suite, [&] { return tables_.suites().Update(suite); });
}

absl::Status RunStore::StoreAccepted(const google::protobuf::Message& message,
                                     const DiskSpace::Write& write) {
  return disk_ ? disk_->StoreReport(static_cast<int64_t>(message.ByteSizeLong()), write) : write();
}

absl::Status RunStore::Tidy() {
  const std::lock_guard writing(writing_);
  // No step waits for the one before it to succeed, since each may make room for the others.
  absl::Status status = tables_.Prune(retention_);
  status.Update(tables_.Shrink().status());
  status.Update(disk_ ? disk_->Tidy() : DropReproducersInMemory());
  while (!unsaved_.empty()) {
    const auto& [run, report, totals] = unsaved_.back();
    RETURN_IF_ERROR(SaveWhole(run, report ? &*report : nullptr, totals));
    const std::lock_guard lock(mutex_);
    unsaved_.pop_back();
  }
  return status;
}

absl::Status RunStore::DropReproducersInMemory() {
  ASSIGN_OR_RETURN(const int64_t bytes, tables_.ReproducerBytes());
  ASSIGN_OR_RETURN(const std::vector<RunTables::Reproducers> oldest,
                   tables_.OldestReproducers(bytes - kReproducerBytesInMemory));
  for (const RunTables::Reproducers& files : oldest) {
    RETURN_IF_ERROR(tables_.DropReproducers(files.run_id));
    CountDrop();
  }
  return absl::OkStatus();
}

void RunStore::CountDrop() {
  const std::lock_guard lock(mutex_);
  ++totals_[kDroppedReproducersTotal];
}

absl::Status RunStore::SaveWhole(const v1::Run& run, const v1::Report* report,
                                 const Totals& totals) {
  return StoreAccepted(report == nullptr ? v1::Report::default_instance() : *report,
                       [&] { return tables_.End(run, report, totals); });
}

absl::StatusOr<v1::Run> RunStore::Load(const std::string& run_id) {
  std::unique_lock lock(mutex_);
  for (const Unsaved& unsaved : unsaved_) {
    if (unsaved.run.run_id() != run_id) continue;
    v1::Run run = unsaved.run;
    lock.unlock();
    run.set_reproducers_dropped(tables_.AreReproducersDropped(run_id).value_or(false));
    return run;
  }
  lock.unlock();
  return tables_.Load(run_id);
}

absl::StatusOr<v1::Report> RunStore::LoadReport(const std::string& run_id) {
  std::unique_lock lock(mutex_);
  for (const Unsaved& unsaved : unsaved_) {
    if (unsaved.run.run_id() == run_id && unsaved.report) return *unsaved.report;
  }
  lock.unlock();
  ASSIGN_OR_RETURN(v1::Report report, tables_.LoadReport(run_id));
  if (!report.run_id().empty()) return report;
  ASSIGN_OR_RETURN(const v1::Run run, Load(run_id));
  return absl::DataLossError(
      absl::StrCat("the server had no room on its disk for the report of run ", run_id,
                   ", whose verdict was ", Name(run.verdict()), ": ", run.reason()));
}

Totals RunStore::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

size_t RunStore::unsaved_runs() const {
  const std::lock_guard lock(mutex_);
  return unsaved_.size();
}

}  // namespace zooparity
