#include "core/base/key_values.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace zooparity {
namespace {

std::pair<std::string, std::string> SplitOnce(absl::string_view text, char separator) {
  std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits(separator, 1));
  absl::StripAsciiWhitespace(&parts.first);
  absl::StripAsciiWhitespace(&parts.second);
  return parts;
}

}  // namespace

absl::StatusOr<KeyValues> ParseKeyValues(const std::string& text) {
  const auto [name, settings] = SplitOnce(text, ':');
  KeyValues parsed{.name = name};
  for (absl::string_view setting : absl::StrSplit(settings, ',', absl::SkipWhitespace())) {
    const auto [key, value] = SplitOnce(setting, '=');
    if (key.empty() || value.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("'", setting, "' in '", text, "' is not of the form key=value"));
    }
    if (!parsed.values.emplace(key, value).second) {
      return absl::InvalidArgumentError(absl::StrCat("'", text, "' sets '", key, "' twice"));
    }
  }
  return parsed;
}

std::string ToText(const KeyValues& parsed) {
  return absl::StrCat(parsed.name, parsed.values.empty() ? "" : ":",
                      absl::StrJoin(parsed.values, ",", absl::PairFormatter("=")));
}

}  // namespace zooparity
