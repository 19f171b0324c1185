#include "server/runs/run_store.h"

#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "proto/names.h"
#include "proto/status_macros.h"

namespace zooparity {

absl::StatusOr<std::unique_ptr<RunStore>> RunStore::Open(
    const std::optional<std::filesystem::path>& folder, Retention retention) {
  std::optional<StateFolder> claimed;
  if (folder) {
    ASSIGN_OR_RETURN(claimed, StateFolder::Claim(*folder));
  } else {
    if (retention.runs == 0) retention.runs = kRetentionInMemory.runs;
    retention.reproducer_bytes = kRetentionInMemory.reproducer_bytes;
  }
  const std::string path = folder ? (*folder / "runs.sqlite").string() : ":memory:";
  std::unique_ptr<RunStore> store(new RunStore(std::move(claimed), path, retention));
  if (const absl::Status status = store->tables_.Migrate(); !status.ok())
    return absl::InvalidArgumentError(absl::StrCat("cannot use ", path, ": ", status.message()));
  ASSIGN_OR_RETURN(store->totals_, store->tables_.LoadTotals());
  return store;
}

absl::Status RunStore::Add(const v1::Run& run, const v1::SubmitRunRequest& submission) {
  const std::lock_guard writing(writing_);
  RETURN_IF_ERROR(FillReserve());
  return tables_.Add(run, submission);
}

absl::Status RunStore::AddReproducer(const std::string& run_id, const std::string& name,
                                     const std::string& file) {
  const std::lock_guard writing(writing_);
  RETURN_IF_ERROR(FillReserve());
  return tables_.AddReproducer(run_id, name, file);
}

absl::Status RunStore::AddPart(const std::string& run_id, const std::string& name,
                               const std::string& bytes) {
  const std::lock_guard writing(writing_);
  RETURN_IF_ERROR(FillReserve());
  return tables_.AddPart(run_id, name, bytes);
}

absl::Status RunStore::End(const v1::Run& run, const v1::Report* report) {
  const Totals added = TotalsOf(run, report);
  const std::lock_guard writing(writing_);
  absl::Status saved = SaveWhole(run, report, added);
  // The verdict alone, so that the run is not started again after a restart.
  if (!saved.ok()) WithReserve([&] { return tables_.End(run, nullptr, added); }).IgnoreError();

  const std::lock_guard lock(mutex_);
  for (const auto& [name, value] : added) totals_[name] += value;
  if (saved.ok()) return saved;
  unsaved_.push_front({run, report == nullptr ? std::nullopt : std::optional(*report), added});
  if (unsaved_.size() > kMostUnsavedReports)
    std::next(unsaved_.begin(), kMostUnsavedReports)->report.reset();
  return saved;
}

absl::Status RunStore::Tidy() {
  const std::lock_guard writing(writing_);
  RETURN_IF_ERROR(WithReserve([&] { return tables_.Prune(retention_); }));
  while (!unsaved_.empty()) {
    const auto& [run, report, totals] = unsaved_.back();
    RETURN_IF_ERROR(SaveWhole(run, report ? &*report : nullptr, totals));
    const std::lock_guard lock(mutex_);
    unsaved_.pop_back();
  }
  return absl::OkStatus();
}

absl::Status RunStore::SaveWhole(const v1::Run& run, const v1::Report* report,
                                 const Totals& totals) {
  RETURN_IF_ERROR(FillReserve());
  return tables_.End(run, report, totals);
}

absl::Status RunStore::WithReserve(const std::function<absl::Status()>& write) const {
  absl::Status status = write();
  if (!absl::IsResourceExhausted(status) || !folder_) return status;
  folder_->SpendReserve();
  return write();
}

absl::StatusOr<v1::Run> RunStore::Load(const std::string& run_id) {
  std::unique_lock lock(mutex_);
  for (const Unsaved& unsaved : unsaved_) {
    if (unsaved.run.run_id() == run_id) return unsaved.run;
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
