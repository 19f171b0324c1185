#ifndef ZOOPARITY_SERVER_RUNS_DATABASE_H_
#define ZOOPARITY_SERVER_RUNS_DATABASE_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

struct sqlite3;

namespace zooparity {

// One SQLite file. Thread-safe.
class Database {
 public:
  using Value = std::variant<int64_t, std::string_view>;

  // If `path` cannot be opened, the first statement says so. `contents` is for messages: "runs".
  Database(const std::string& path, std::string contents);

  // Runs one statement, and gives the first column of each row.
  absl::StatusOr<std::vector<std::string>> Query(const char* sql,
                                                 const std::vector<Value>& values = {});

 private:
  const std::string contents_;
  std::mutex mutex_;
  std::shared_ptr<sqlite3> database_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_DATABASE_H_
