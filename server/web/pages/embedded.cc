#include "server/web/pages/embedded.h"

#include <algorithm>
#include <array>

namespace zooparity {
namespace {

struct NamedText {
  std::string_view name;
  const char* text;
};

#include "embedded_files.inc"

}  // namespace

std::optional<std::string_view> EmbeddedFile(std::string_view name) {
  const auto* const found = std::ranges::find(kFiles, name, &NamedText::name);
  return found == kFiles.end() ? std::nullopt : std::optional<std::string_view>(found->text);
}

const char* EmbeddedDigest() { return kDigest; }

}  // namespace zooparity
