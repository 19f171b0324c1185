#ifndef ZOOPARITY_SERVER_RUNS_STATE_FOLDER_H_
#define ZOOPARITY_SERVER_RUNS_STATE_FOLDER_H_

#include <cstdint>
#include <filesystem>

#include "absl/status/statusor.h"
#include "proto/descriptor.h"

namespace zooparity {

// The folder of --state, which one server holds at a time. It keeps some disk space in reserve, so
// that on a full disk there is still room to record how the accepted runs ended.
class StateFolder {
 public:
  // Creates it if need be.
  static absl::StatusOr<StateFolder> Claim(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  int64_t FreeBytes() const;

  // ResourceExhausted if the disk has no room for the reserve.
  absl::Status FillReserve() const;
  void SpendReserve() const;

 private:
  StateFolder(std::filesystem::path path, Descriptor lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  std::filesystem::path path_;
  // Its bytes are the reserve.
  Descriptor lock_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RUNS_STATE_FOLDER_H_
