#ifndef ZOOPARITY_CORE_BASE_FILE_H_
#define ZOOPARITY_CORE_BASE_FILE_H_

#include <cstdint>
#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

// An open regular file whose errors name it. Reads are positional, and so thread-safe.
class File {
 public:
  // Refuses what is not a regular file (without waiting on a pipe), an empty file and a Git LFS
  // pointer.
  static absl::StatusOr<File> Open(const std::filesystem::path& path);

  static absl::StatusOr<File> CreateInMemory(const std::string& name);
  // In the folder for temporary files, where it never has a name.
  static absl::StatusOr<File> CreateTemporary(const std::string& name);

  // Takes over the descriptor of a new, empty file.
  File(int descriptor, std::string name);

  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  const std::string& name() const { return name_; }
  int64_t size() const { return size_; }

  // Returns fewer than `length` bytes only where the file ends.
  absl::StatusOr<std::string> Read(int64_t offset, int64_t length) const;

  absl::Status Append(absl::string_view bytes);
  // Leaves a hole up to `offset`, where the next Append then writes.
  absl::Status SkipTo(int64_t offset);

 private:
  int descriptor_;
  std::string name_;
  int64_t size_ = 0;
};

// "name: cannot <action>: <errno's text>". ResourceExhausted if space, memory or descriptors ran
// out, and otherwise InvalidArgument.
absl::Status ErrnoError(const std::string& name, absl::string_view action);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_FILE_H_
