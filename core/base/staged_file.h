#ifndef ZOOPARITY_CORE_BASE_STAGED_FILE_H_
#define ZOOPARITY_CORE_BASE_STAGED_FILE_H_

#include <sys/types.h>

#include <filesystem>
#include <memory>

#include "absl/status/statusor.h"
#include "core/base/file.h"

namespace zooparity {

// A file that takes its place whole or not at all. Until it is published it has no name, so even a
// killed process leaves nothing behind; where the file system cannot do that, it has a hidden one.
class StagedFile {
 public:
  static absl::StatusOr<std::unique_ptr<StagedFile>> Create(
      const std::filesystem::path& destination);
  // For its owner alone, whatever the umask: for a file that holds a user's weights or samples.
  static absl::StatusOr<std::unique_ptr<StagedFile>> CreatePrivate(
      const std::filesystem::path& destination);

  ~StagedFile();

  File& file() { return file_; }

  // Whether publishing would destroy something: the destination exists, with other contents.
  absl::StatusOr<bool> WouldReplaceOtherContents() const;

  // Does all that can run out of space, so that files which belong together can first all be
  // sealed and then all be published.
  absl::Status Seal();

  // Renames the sealed file to its destination.
  absl::Status Publish();

 private:
  static absl::StatusOr<std::unique_ptr<StagedFile>> Create(
      const std::filesystem::path& destination, mode_t mode);
  StagedFile(File file, std::filesystem::path hidden_path, bool is_named);

  File file_;  // Carries the destination as its name.
  std::filesystem::path hidden_path_;
  bool is_named_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_STAGED_FILE_H_
