#include "server/runs/database.h"

#include <sqlite3.h>

#include <cerrno>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"

namespace zooparity {

Database::Database(const std::string& path, std::string contents) : contents_(std::move(contents)) {
  sqlite3* handle = nullptr;
  sqlite3_open(path.c_str(), &handle);
  database_.reset(handle, sqlite3_close);
  // Someone may be taking a backup.
  sqlite3_busy_timeout(handle, 60'000);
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

absl::Status Database::Transact(const std::function<absl::Status()>& work) {
  const std::lock_guard lock(mutex_);
  RETURN_IF_ERROR(Execute("BEGIN IMMEDIATE"));
  absl::Status status = work();
  if (status.ok()) status = Execute("COMMIT");
  // After some errors SQLite has rolled back already.
  if (!status.ok()) Execute("ROLLBACK").IgnoreError();
  return status;
}

absl::Status Database::Failure() const {
  const int code = sqlite3_errcode(database_.get()), cause = sqlite3_system_errno(database_.get());
  const bool is_io = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
  if (code == SQLITE_FULL || (is_io && (cause == ENOSPC || cause == EDQUOT))) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the server's disk is full, so it cannot store more ", contents_));
  }
  return absl::InternalError(
      absl::StrCat("the store of ", contents_, " failed: ", sqlite3_errmsg(database_.get())));
}

}  // namespace zooparity
