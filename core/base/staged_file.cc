#include "core/base/staged_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <random>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {

namespace fs = std::filesystem;

absl::StatusOr<std::unique_ptr<StagedFile>> StagedFile::Create(const fs::path& destination) {
  return Create(destination, 0666);
}

absl::StatusOr<std::unique_ptr<StagedFile>> StagedFile::CreatePrivate(const fs::path& destination) {
  return Create(destination, 0600);
}

absl::StatusOr<std::unique_ptr<StagedFile>> StagedFile::Create(const fs::path& destination,
                                                               mode_t mode) {
  std::error_code error;
  if (fs::exists(destination, error) && !fs::is_regular_file(destination, error)) {
    return Refusal(destination.native(), ": exists and is not a file");
  }
  const fs::path folder = destination.has_parent_path() ? destination.parent_path() : ".";
  if (!fs::is_directory(folder, error)) {
    return Refusal(destination.native(), ": there is no folder ", folder.native());
  }
  fs::path hidden = folder / absl::StrCat(".zooparity-", absl::Hex(std::random_device()()));

  int descriptor = open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  const bool is_named = descriptor < 0;
  if (is_named) descriptor = open(hidden.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
  if (descriptor < 0) return ErrnoError(destination, "create it");
  return std::unique_ptr<StagedFile>(
      new StagedFile(File(descriptor, destination), std::move(hidden), is_named));
}

StagedFile::StagedFile(File file, fs::path hidden_path, bool is_named)
    : file_(std::move(file)), hidden_path_(std::move(hidden_path)), is_named_(is_named) {}

StagedFile::~StagedFile() {
  if (is_named_) unlink(hidden_path_.c_str());
}

absl::StatusOr<bool> StagedFile::WouldReplaceOtherContents() const {
  std::error_code error;
  if (!fs::exists(file_.name(), error)) return false;
  const absl::StatusOr<File> existing = File::Open(file_.name());
  if (!existing.ok() || existing->size() != file_.size()) return true;

  constexpr int64_t kChunk = 1 << 20;
  for (int64_t offset = 0; offset < file_.size(); offset += kChunk) {
    ASSIGN_OR_RETURN(const std::string theirs, existing->Read(offset, kChunk));
    ASSIGN_OR_RETURN(const std::string ours, file_.Read(offset, kChunk));
    if (theirs != ours) return true;
  }
  return false;
}

absl::Status StagedFile::Seal() {
  if (fsync(file_.descriptor()) != 0) return ErrnoError(file_.name(), "write it");
  if (is_named_) return absl::OkStatus();
  const std::string unnamed = absl::StrCat("/proc/self/fd/", file_.descriptor());
  if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, hidden_path_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return ErrnoError(file_.name(), "create it");
  }
  is_named_ = true;
  return absl::OkStatus();
}

absl::Status StagedFile::Publish() {
  if (std::rename(hidden_path_.c_str(), file_.name().c_str()) != 0) {
    return ErrnoError(file_.name(), "replace it");
  }
  is_named_ = false;
  return absl::OkStatus();
}

}  // namespace zooparity
