#include "server/runs/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "core/base/descriptor.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

// Values of PRAGMA auto_vacuum.
constexpr int64_t kNoVacuum = 0, kVacuumAtCommit = 1;
// More than the journal of a deletion or of the smallest step of Shrink takes.
constexpr uintmax_t kJournalBytes = 4 << 20;

}  // namespace

absl::Status FullDiskError(std::string_view contents) {
  return absl::ResourceExhaustedError("the server's disk is full, so it cannot store more " +
                                      std::string(contents));
}

Database::Database(const std::string& path, std::string contents)
    : path_(path == ":memory:" ? "" : path), contents_(std::move(contents)) {
  // SQLite would let everybody read a new file. It gives a journal the mode of its database.
  if (!path_.empty()) {
    const Descriptor created(open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  }
  sqlite3* handle = nullptr;
  sqlite3_open(path.c_str(), &handle);
  database_.reset(handle, sqlite3_close);
  // Someone may be taking a backup.
  sqlite3_busy_timeout(handle, 60'000);
  // Some builds overwrite what is deleted, and first copy all of it to the journal.
  Execute("PRAGMA secure_delete = OFF").IgnoreError();
}

absl::StatusOr<std::vector<std::string>> Database::Query(const std::string& sql,
                                                         const std::vector<Value>& values) {
  const std::lock_guard lock(mutex_);
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database_.get(), sql.c_str(), -1, &statement, nullptr) != SQLITE_OK)
    return Failure();
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int i = 0; i < std::ssize(values); ++i) {
    const auto* bytes = std::get_if<std::string_view>(&values[i]);
    const int bound =
        bytes != nullptr
            ? sqlite3_bind_blob64(statement, i + 1, bytes->data(), bytes->size(), SQLITE_STATIC)
            : sqlite3_bind_int64(statement, i + 1, std::get<int64_t>(values[i]));
    if (bound != SQLITE_OK) return Failure();
  }

  std::vector<std::string> rows;
  int result = 0;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, 0));
    rows.emplace_back(bytes, bytes + sqlite3_column_bytes(statement, 0));
  }
  if (result != SQLITE_DONE) return Failure();
  return rows;
}

absl::StatusOr<int64_t> Database::Number(const std::string& sql, const std::vector<Value>& values) {
  ASSIGN_OR_RETURN(const std::vector<std::string> rows, Query(sql, values));
  return std::stoll(rows.at(0));
}

absl::Status Database::Transact(const std::function<absl::Status()>& work) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = work();
  if (status.ok()) status = Execute("COMMIT");
  // After some errors SQLite has rolled back already.
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Delete(const std::function<absl::Status()>& work) {
  return RunOnFullDisk([&]() -> absl::Status {
    // A vacuum within the commit would need a journal as large as all that is deleted.
    ASSIGN_OR_RETURN(const int64_t vacuum, Number("PRAGMA auto_vacuum"));
    if (vacuum == kVacuumAtCommit) RETURN_IF_ERROR(Execute("PRAGMA auto_vacuum = INCREMENTAL"));
    return Transact(work);
  });
}

absl::Status Database::Shrink(int64_t slack_pages) {
  constexpr int64_t kFewestPages = 64, kMostPages = 4096;
  ASSIGN_OR_RETURN(const bool can_shrink, CanShrink());
  for (int64_t freed_pages = 0; can_shrink;) {
    // A step's journal has two pages for each that it frees, and the earlier steps made room for
    // it.
    const int64_t pages = std::clamp(freed_pages / 2, kFewestPages, kMostPages);
    ASSIGN_OR_RETURN(const int64_t unused, Number("PRAGMA freelist_count"));
    if (unused <= std::exchange(slack_pages, 0)) break;
    const auto step = [&] {
      return Transact(
          [&] { return Execute(absl::StrCat("PRAGMA incremental_vacuum(", pages, ")")); });
    };
    const bool is_smallest = pages == kFewestPages;
    const absl::Status status = is_smallest ? RunOnFullDisk(step) : step();
    if (is_smallest || !absl::IsResourceExhausted(status)) RETURN_IF_ERROR(status);
    freed_pages = status.ok() ? freed_pages + pages : 0;
  }
  return absl::OkStatus();
}

absl::Status Database::Rebuild() {
  return RunOnFullDisk([&] {
    RETURN_IF_ERROR(Execute("PRAGMA auto_vacuum = INCREMENTAL"));
    return Execute("VACUUM");
  });
}

absl::StatusOr<bool> Database::CanShrink() {
  ASSIGN_OR_RETURN(const int64_t vacuum, Number("PRAGMA auto_vacuum"));
  return vacuum != kNoVacuum;
}

absl::StatusOr<int64_t> Database::Bytes() {
  return Number("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
}

absl::Status Database::RunOnFullDisk(const std::function<absl::Status()>& change) {
  const std::lock_guard lock(mutex_);
  absl::Status status = change();
  if (absl::IsResourceExhausted(status) && free_space_) {
    free_space_();
    status = change();
  }
  // With no file, or with an error, the space reads as endless.
  std::error_code error;
  if (!absl::IsResourceExhausted(status) ||
      std::filesystem::space(path_, error).available >= kJournalBytes)
    return status;
  // Nothing else can give the first bytes back. Unlike any other, this commit must not be cut off
  // by a crash, so it is the last thing to be tried.
  RETURN_IF_ERROR(Execute("PRAGMA journal_mode = MEMORY"));
  status = change();
  status.Update(Execute("PRAGMA journal_mode = DELETE"));
  return status;
}

absl::Status Database::Failure() const {
  const int code = sqlite3_errcode(database_.get()), cause = sqlite3_system_errno(database_.get());
  const bool is_io = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
  if (code == SQLITE_FULL || (is_io && (cause == ENOSPC || cause == EDQUOT)))
    return FullDiskError(contents_);
  const bool is_damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
  return {is_damaged ? absl::StatusCode::kDataLoss : absl::StatusCode::kInternal,
          absl::StrCat("the store of ", contents_, " failed: ", sqlite3_errmsg(database_.get()))};
}

}  // namespace zooparity
