#include "server/web/http/messages.h"

#include <microhttpd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "core/base/names.h"
#include "core/base/refusal.h"

namespace zooparity {
namespace {

std::string Decoded(std::string text) {
  std::ranges::replace(text, '+', ' ');
  text.resize(MHD_http_unescape(text.data()));
  return text;
}

std::string Encoded(const std::string& text) {
  std::string encoded;
  for (const unsigned char byte : text) {
    const bool is_plain = absl::ascii_isalnum(byte) || byte == '-' || byte == '.' || byte == '_';
    encoded += is_plain ? absl::StrFormat("%c", byte) : absl::StrFormat("%%%02X", byte);
  }
  return encoded;
}

}  // namespace

absl::StatusOr<UrlFields> UrlFields::Parse(absl::string_view encoded) {
  UrlFields fields;
  for (const absl::string_view entry : absl::StrSplit(encoded, '&', absl::SkipEmpty())) {
    const std::pair<std::string, std::string> both = absl::StrSplit(entry, absl::MaxSplits('=', 1));
    const auto& [name, value] =
        fields.pairs.emplace_back(Decoded(both.first), Decoded(both.second));
    if (!IsUtf8(name) || !IsUtf8(value)) return Refusal(Quoted(name), " is not given in UTF-8");
  }
  return fields;
}

std::string UrlFields::Get(absl::string_view name) const {
  const std::vector<std::string> values = All(name);
  return values.empty() ? "" : std::string(absl::StripAsciiWhitespace(values.front()));
}

std::vector<std::string> UrlFields::All(absl::string_view name) const {
  std::vector<std::string> values;
  for (const auto& [each, value] : pairs) {
    if (each == name) values.push_back(value);
  }
  return values;
}

std::string UrlFields::Encode() const {
  std::string text;
  for (const auto& [name, value] : pairs) {
    if (!value.empty())
      absl::StrAppend(&text, text.empty() ? "" : "&", Encoded(name), "=", Encoded(value));
  }
  return text;
}

unsigned HttpStatusOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return MHD_HTTP_OK;
    case absl::StatusCode::kInvalidArgument:
      return MHD_HTTP_BAD_REQUEST;
    case absl::StatusCode::kUnauthenticated:
      return MHD_HTTP_UNAUTHORIZED;
    case absl::StatusCode::kPermissionDenied:
      return MHD_HTTP_FORBIDDEN;
    case absl::StatusCode::kNotFound:
      return MHD_HTTP_NOT_FOUND;
    case absl::StatusCode::kUnimplemented:
      return MHD_HTTP_METHOD_NOT_ALLOWED;
    case absl::StatusCode::kFailedPrecondition:
      return MHD_HTTP_CONFLICT;
    case absl::StatusCode::kOutOfRange:
      return MHD_HTTP_CONTENT_TOO_LARGE;
    case absl::StatusCode::kResourceExhausted:
    case absl::StatusCode::kUnavailable:
      return MHD_HTTP_SERVICE_UNAVAILABLE;
    default:
      return MHD_HTTP_INTERNAL_SERVER_ERROR;
  }
}

}  // namespace zooparity
