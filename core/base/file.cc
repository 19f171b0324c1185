#include "core/base/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {

absl::StatusOr<File> File::Open(const std::filesystem::path& path) {
  const std::string& name = path.native();
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0) return ErrnoError(name, "open it");
  if (S_ISDIR(facts.st_mode)) return Refusal(name, ": is a folder, not a file");
  if (!S_ISREG(facts.st_mode)) return Refusal(name, ": is a pipe, socket or device, not a file");
  if (facts.st_size == 0) return Refusal(name, ": is empty");

  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return ErrnoError(name, "open it");
  File file(descriptor, name);
  file.size_ = facts.st_size;

  constexpr absl::string_view kLfsPointer = "version https://git-lfs";
  ASSIGN_OR_RETURN(const std::string start, file.Read(0, kLfsPointer.size()));
  if (start == kLfsPointer) {
    return Refusal(name, ": is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  return file;
}

absl::StatusOr<File> File::CreateInMemory(const std::string& name) {
  const int descriptor = memfd_create(name.c_str(), MFD_CLOEXEC);
  if (descriptor < 0) return ErrnoError(name, "create it");
  return File(descriptor, name);
}

absl::StatusOr<File> File::CreateTemporary(const std::string& name) {
  std::error_code error;
  int descriptor = open(std::filesystem::temp_directory_path(error).c_str(),
                        O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  // Not every file system can do that.
  if (descriptor < 0) descriptor = memfd_create("temporary", MFD_CLOEXEC);
  if (descriptor < 0) return ErrnoError(name, "create it");
  return File(descriptor, name);
}

File::File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)),
      name_(std::move(other.name_)),
      size_(other.size_) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<std::string> File::Read(int64_t offset, int64_t length) const {
  std::string bytes(std::clamp<int64_t>(size_ - offset, 0, length), '\0');
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(descriptor_, &bytes[done], bytes.size() - done, offset + done));
    if (count < 0) return ErrnoError(name_, "read it");
    if (count == 0) return Refusal(name_, ": was truncated while it was being read");
    done += count;
  }
  return bytes;
}

absl::Status File::Append(absl::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) return ErrnoError(name_, "write it");
    bytes.remove_prefix(count);
    size_ += count;
  }
  return absl::OkStatus();
}

absl::Status File::SkipTo(int64_t offset) {
  if (lseek(descriptor_, offset, SEEK_SET) < 0) return ErrnoError(name_, "write it");
  size_ = offset;
  return absl::OkStatus();
}

absl::Status ErrnoError(const std::string& name, absl::string_view action) {
  const int error = errno;
  const bool ran_out =
      error == ENOSPC || error == EDQUOT || error == ENOMEM || error == EMFILE || error == ENFILE;
  return {ran_out ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInvalidArgument,
          absl::StrCat(name, ": cannot ", action, ": ", std::generic_category().message(error))};
}

}  // namespace zooparity
