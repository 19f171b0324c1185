#include "server/runs/run_schema.h"

#include <array>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr std::array kStatements = {
    // `run` and `report` are the API's messages. The report is last, so that listing never reads
    // it.
    R"(CREATE TABLE runs (
      sequence INTEGER PRIMARY KEY AUTOINCREMENT,
      run_id BLOB NOT NULL UNIQUE,
      ended INTEGER NOT NULL,
      run BLOB NOT NULL,
      report BLOB NOT NULL))",
    R"(CREATE TABLE reproducers (
      run_id BLOB NOT NULL,
      name BLOB NOT NULL,
      file BLOB NOT NULL,
      UNIQUE (run_id, name)))",
    // `ended_at` is in microseconds since 1970, and `submission` is the SubmitRunRequest.
    R"(CREATE TABLE details (
      run_id BLOB PRIMARY KEY,
      request_id BLOB UNIQUE,
      tracked INTEGER NOT NULL,
      ended_at INTEGER,
      series BLOB,
      submission BLOB NOT NULL))",
    "CREATE INDEX details_by_end ON details (ended_at)",
    "CREATE TABLE tags (tag BLOB NOT NULL, run_id BLOB NOT NULL, UNIQUE (tag, run_id))",
    "CREATE INDEX tags_by_run ON tags (run_id)",
    "CREATE TABLE totals (name BLOB PRIMARY KEY, value INTEGER NOT NULL)"};

}  // namespace

absl::Status CheckRunsFile(Database& database, const std::function<int64_t()>& file_bytes) {
  // The first read undoes a commit that was cut off, which may change the file's size.
  ASSIGN_OR_RETURN(const int64_t version, database.Number("PRAGMA user_version"));
  if (version == 0) return absl::DataLossError("it holds no history");
  // SQLite itself misses a cut within the last page.
  ASSIGN_OR_RETURN(const int64_t bytes, database.Bytes());
  return file_bytes() < bytes ? absl::DataLossError("its end is missing") : absl::OkStatus();
}

absl::Status OpenRunSchema(Database& database) {
  ASSIGN_OR_RETURN(const int64_t version, database.Number("PRAGMA user_version"));
  if (version > kRunSchemaVersion)
    return absl::FailedPreconditionError("a later release of zooparity wrote it");
  if (version != 0 && version != kRunSchemaVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("it has format ", version, ", which no release of zooparity wrote"));
  }
  // It lets the file shrink in steps. If the disk is too full, the first deletion sets it.
  database.Execute("PRAGMA auto_vacuum = INCREMENTAL").IgnoreError();
  if (version == kRunSchemaVersion) return absl::OkStatus();
  return database.Transact([&] {
    for (const char* statement : kStatements) RETURN_IF_ERROR(database.Execute(statement));
    return database.Execute(absl::StrCat("PRAGMA user_version = ", kRunSchemaVersion));
  });
}

}  // namespace zooparity
