#ifndef ZOOPARITY_SERVER_RUNS_RUN_SCHEMA_H_
#define ZOOPARITY_SERVER_RUNS_RUN_SCHEMA_H_

#include <cstdint>
#include <functional>

#include "server/runs/database.h"

// The tables of runs.sqlite.

namespace zooparity {

// The format version of a state folder, kept as SQLite's user_version.
inline constexpr int kRunSchemaVersion = 2;

// DataLoss unless the file, which has `file_bytes`, holds a whole history.
absl::Status CheckRunsFile(Database& database, const std::function<int64_t()>& file_bytes);

// Creates the tables in an empty database, and refuses one of any other version.
absl::Status OpenRunSchema(Database& database);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_RUN_SCHEMA_H_
