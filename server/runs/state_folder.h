#ifndef ZOOPARITY_SERVER_RUNS_STATE_FOLDER_H_
#define ZOOPARITY_SERVER_RUNS_STATE_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <optional>

#include "absl/status/statusor.h"
#include "core/base/descriptor.h"

namespace zooparity {

inline constexpr const char* kRunsFile = "runs.sqlite";
inline constexpr const char* kUploadsFile = "uploads1.sqlite";

// The folder of --state, which one server holds at a time. It keeps some disk space in reserve, so
// that on a full disk there is still room to record how the accepted runs ended.
class StateFolder {
 public:
  // In bytes. `free` is without the reserve.
  struct Space {
    int64_t size = 0;
    int64_t free = 0;
  };

  // Creates it if need be, and makes it and the server's files in it private. From then on, every
  // file that this process creates is private too. A folder that belongs to another user, or is
  // shared as /tmp is, keeps its mode.
  static absl::StatusOr<StateFolder> Claim(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  // Whether it holds a file that a server makes only once it has a history.
  bool HadHistory() const;

  // Of its disk. Nothing if the file system does not tell.
  std::optional<Space> space() const;

  int64_t ReservedBytes() const;
  // Grows the reserve to `bytes`. If the disk has no room, it stays as it was, and this is false.
  bool Reserve(int64_t bytes) const;
  // Gives up to `bytes` of it back to the disk.
  void SpendReserve(int64_t bytes) const;

 private:
  StateFolder(std::filesystem::path path, Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  // Its bytes are the reserve.
  Descriptor lock_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_STATE_FOLDER_H_
