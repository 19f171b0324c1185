#ifndef ZOOPARITY_CORE_BASE_FILES_H_
#define ZOOPARITY_CORE_BASE_FILES_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/file.h"

namespace zooparity {

// Some of the images of a RecordIO file.
struct RecordSelection {
  // Of the whole file.
  int64_t count = 0;
  // By place in the file.
  std::map<int64_t, int64_t> offsets;
};

// Where the paths of a request lead. This class reads the disk; a server puts uploads and its rules
// in front of that.
class Files {
 public:
  virtual ~Files() = default;

  virtual absl::StatusOr<File> Open(const std::filesystem::path& path) const {
    return File::Open(path);
  }

  virtual bool Exists(const std::filesystem::path& path) const;

  // The names of the files in the same folder.
  virtual std::vector<std::string> Beside(const std::filesystem::path& path) const;

  // With its links followed.
  virtual std::filesystem::path Resolve(const std::filesystem::path& path) const;

  // Set for a RecordIO file that has only these of its records.
  virtual std::optional<RecordSelection> SelectionOf(const std::filesystem::path& /*path*/) const {
    return std::nullopt;
  }
};

// By their spelling alone.
bool LiesUnder(const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_FILES_H_
