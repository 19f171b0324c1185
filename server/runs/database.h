#ifndef ZOOPARITY_SERVER_RUNS_DATABASE_H_
#define ZOOPARITY_SERVER_RUNS_DATABASE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

struct sqlite3;

namespace zooparity {

// One SQLite file. A full disk is ResourceExhausted, and any other failure Internal. Thread-safe.
class Database {
 public:
  // Bytes are bound as blobs.
  using Value = std::variant<int64_t, std::string_view>;

  // If `path` cannot be opened, the first statement says so. `contents` is for messages: "runs".
  Database(const std::string& path, std::string contents);

  // Runs one statement, and gives the first column of each row.
  absl::StatusOr<std::vector<std::string>> Query(const std::string& sql,
                                                 const std::vector<Value>& values = {});
  absl::Status Execute(const std::string& sql, const std::vector<Value>& values = {}) {
    return Query(sql, values).status();
  }

  // The statements of `work` take effect together or not at all. Other threads wait meanwhile.
  absl::Status Transact(const std::function<absl::Status()>& work);

 private:
  absl::Status Failure() const;

  const std::string contents_;
  std::recursive_mutex mutex_;
  std::shared_ptr<sqlite3> database_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_DATABASE_H_
