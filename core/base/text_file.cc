#include "core/base/text_file.h"

#include <iconv.h>

#include <cstdint>
#include <optional>

#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "core/base/file.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

constexpr int64_t kMaxTextSize = int64_t{1} << 30;

// Without a byte-order mark, the zero bytes of a first character in ASCII show the encoding.
const char* GuessEncoding(absl::string_view bytes) {
  if (bytes.size() < 4) return "UTF-8";
  if (bytes[2] == 0 && bytes[3] == 0) return "UTF-32LE";
  if (bytes[0] == 0 && bytes[1] == 0) return "UTF-32BE";
  if (absl::StartsWith(bytes, "\xff\xfe") || bytes[1] == 0) return "UTF-16LE";
  if (absl::StartsWith(bytes, "\xfe\xff") || bytes[0] == 0) return "UTF-16BE";
  return "UTF-8";
}

std::optional<std::string> ConvertToUtf8(std::string& bytes, const char* encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  std::string text;
  char* input = bytes.data();
  size_t input_left = bytes.size();
  bool is_valid = true;
  while (is_valid && input_left > 0) {
    char buffer[4096];
    char* output = buffer;
    size_t output_left = sizeof(buffer);
    iconv(converter, &input, &input_left, &output, &output_left);
    text.append(buffer, output);
    is_valid = output != buffer;  // It stops for good at an invalid sequence.
  }
  iconv_close(converter);
  if (!is_valid) return std::nullopt;
  return text;
}

}  // namespace

absl::StatusOr<std::string> ReadText(const File& file) {
  if (file.size() > kMaxTextSize) return Refusal(file.name(), ": is over 1 GiB, too big for text");
  ASSIGN_OR_RETURN(std::string bytes, file.Read(0, file.size()));

  std::optional<std::string> text = ConvertToUtf8(bytes, GuessEncoding(bytes));
  if (!text) text = ConvertToUtf8(bytes, "WINDOWS-1252");
  if (!text || absl::StrContains(*text, '\0')) return Refusal(file.name(), ": is not a text file");

  // Files that were joined have byte-order marks in the middle. DOS ends a file with Ctrl-Z.
  return absl::StrReplaceAll(*text, {{"\r\n", "\n"}, {"\r", "\n"}, {"\uFEFF", ""}, {"\x1a", ""}});
}

absl::StatusOr<std::string> ReadText(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const File file, File::Open(path));
  return ReadText(file);
}

}  // namespace zooparity
