#include "server/runs/database.h"

#include <sqlite3.h>

#include "absl/strings/str_cat.h"

namespace zooparity {

Database::Database(const std::string& path, std::string contents) : contents_(std::move(contents)) {
  sqlite3* handle = nullptr;
  sqlite3_open(path.c_str(), &handle);
  database_.reset(handle, sqlite3_close);
}

absl::StatusOr<std::vector<std::string>> Database::Query(const char* sql,
                                                         const std::vector<Value>& values) {
  const std::lock_guard lock(mutex_);
  const auto failure = [&] {
    return absl::UnavailableError(
        absl::StrCat("the store of ", contents_, " failed: ", sqlite3_errmsg(database_.get())));
  };
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr) != SQLITE_OK)
    return failure();
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> owner(statement, sqlite3_finalize);
  for (int i = 0; i < std::ssize(values); ++i) {
    const auto* bytes = std::get_if<std::string_view>(&values[i]);
    const int bound =
        bytes != nullptr
            ? sqlite3_bind_blob64(statement, i + 1, bytes->data(), bytes->size(), SQLITE_STATIC)
            : sqlite3_bind_int64(statement, i + 1, std::get<int64_t>(values[i]));
    if (bound != SQLITE_OK) return failure();
  }

  std::vector<std::string> rows;
  int result = 0;
  while ((result = sqlite3_step(statement)) == SQLITE_ROW) {
    const auto* bytes = static_cast<const char*>(sqlite3_column_blob(statement, 0));
    rows.emplace_back(bytes, bytes + sqlite3_column_bytes(statement, 0));
  }
  if (result != SQLITE_DONE) return failure();
  return rows;
}

}  // namespace zooparity
