#ifndef ZOOPARITY_SERVER_RUNS_DATABASE_H_
#define ZOOPARITY_SERVER_RUNS_DATABASE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

struct sqlite3;

namespace zooparity {

// `contents` is what it cannot store: "runs".
absl::Status FullDiskError(std::string_view contents);

// One SQLite file. A full disk is ResourceExhausted, a damaged file DataLoss, and any other failure
// Internal. Thread-safe.
class Database {
 public:
  // Bytes are bound as blobs.
  using Value = std::variant<int64_t, std::string_view>;

  // A new file is private to its owner. If `path` cannot be opened, the first statement says so.
  // `contents` is for messages: "runs".
  Database(const std::string& path, std::string contents);

  // Runs one statement, and gives the first column of each row.
  absl::StatusOr<std::vector<std::string>> Query(const std::string& sql,
                                                 const std::vector<Value>& values = {});
  absl::Status Execute(const std::string& sql, const std::vector<Value>& values = {}) {
    return Query(sql, values).status();
  }

  // For a statement that gives one whole number.
  absl::StatusOr<int64_t> Number(const std::string& sql, const std::vector<Value>& values = {});

  // The statements of `work` take effect together or not at all. Other threads wait meanwhile.
  absl::Status Transact(const std::function<absl::Status()>& work);

  // As Transact, for `work` that deletes rows. This and the next two also work on a full disk.
  absl::Status Delete(const std::function<absl::Status()>& work);
  // Gives the pages of deleted rows back to the disk, a few at a time, if there are more than
  // `slack_pages`. Its time grows with the square of their number, so call it between deletions. It
  // does nothing to a file that was made without auto_vacuum.
  absl::Status Shrink(int64_t slack_pages = 0);
  // Copies the rows that are left, which makes any file one that Shrink works on.
  absl::Status Rebuild();
  // Those three call `free_space` if the disk has no room for their journal. Set it before other
  // threads use the database.
  void OnFullDisk(std::function<void()> free_space) { free_space_ = std::move(free_space); }

  absl::StatusOr<bool> CanShrink();
  // The size that the file should have.
  absl::StatusOr<int64_t> Bytes();

 private:
  // Runs `change`, whatever room there is for its journal.
  absl::Status RunOnFullDisk(const std::function<absl::Status()>& change);
  absl::Status Failure() const;

  const std::string path_;
  const std::string contents_;
  std::function<void()> free_space_;
  std::recursive_mutex mutex_;
  std::shared_ptr<sqlite3> database_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_DATABASE_H_
