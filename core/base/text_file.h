#ifndef ZOOPARITY_CORE_BASE_TEXT_FILE_H_
#define ZOOPARITY_CORE_BASE_TEXT_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/file.h"

namespace zooparity {

// Reads text in UTF-8, with any line ends. Returns it with "\n" and no byte-order mark. A refusal
// never quotes the file, which may hold a secret.
absl::StatusOr<std::string> ReadText(const File& file);
absl::StatusOr<std::string> ReadText(const std::filesystem::path& path);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_TEXT_FILE_H_
