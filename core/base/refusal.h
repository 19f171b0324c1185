#ifndef ZOOPARITY_CORE_BASE_REFUSAL_H_
#define ZOOPARITY_CORE_BASE_REFUSAL_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"

namespace zooparity {

// An error that blames the user's input.
template <typename... Pieces>
absl::Status Refusal(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

// Puts "place: " before the message of an error. OK stays OK.
inline absl::Status At(absl::string_view place, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(place, ": ", status.message())};
}

// Text from a file, made fit for a one-line message.
inline std::string Quoted(absl::string_view text) {
  constexpr size_t kLongest = 60;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kLongest)),
                      text.size() > kLongest ? "...\"" : "\"");
}

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_REFUSAL_H_
