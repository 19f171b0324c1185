#include "core/base/text_file.h"

#include <cstdint>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/base/file.h"
#include "core/base/names.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr int64_t kMaxTextSize = int64_t{1} << 30;

}  // namespace

absl::StatusOr<std::string> ReadText(const File& file) {
  if (file.size() > kMaxTextSize) return Refusal(file.name(), ": is over 1 GiB, too big for text");
  ASSIGN_OR_RETURN(const std::string bytes, file.Read(0, file.size()));
  if (absl::StrContains(bytes, '\0')) {
    return Refusal(
        file.name(),
        ": is not a text file in UTF-8: it has zero bytes, as UTF-16 does; save it as UTF-8");
  }
  if (!IsUtf8(bytes)) {
    return Refusal(file.name(),
                   ": is not a text file in UTF-8: it has letters in another encoding, such as "
                   "Windows-1252; save it as UTF-8");
  }
  // Files that were joined have byte-order marks in the middle. DOS ends a file with Ctrl-Z.
  return absl::StrReplaceAll(bytes, {{"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}, {"\x1a", ""}});
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const File file, File::Open(path));
  return ReadText(file);
}

}  // namespace zooparity
