#ifndef ZOOPARITY_SERVER_WEB_PAGES_EMBEDDED_H_
#define ZOOPARITY_SERVER_WEB_PAGES_EMBEDDED_H_

#include <optional>
#include <string_view>

namespace zooparity {

// A template, style or script that was compiled in, by the name of its file.
std::optional<std::string_view> EmbeddedFile(std::string_view name);

// It changes whenever one of them does, so a browser may keep them under it for good.
const char* EmbeddedDigest();

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_PAGES_EMBEDDED_H_
