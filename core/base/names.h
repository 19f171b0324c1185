#ifndef ZOOPARITY_CORE_BASE_NAMES_H_
#define ZOOPARITY_CORE_BASE_NAMES_H_

#include <string>

#include "absl/strings/string_view.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

const char* ProjectVersion();

// The lower-case words that messages, flags and metric labels use: "backward_data", "pass".
std::string Name(v1::Phase phase);
std::string Name(v1::Mode mode);
std::string Name(v1::Verdict verdict);
std::string Name(v1::Gate gate);
std::string Name(v1::Precision precision);
std::string Name(v1::FindingKind kind);
std::string Name(v1::ErrorPattern pattern);
std::string Name(v1::RunState state);
std::string Name(v1::Stability stability);

// A finished run's verdict, and otherwise its state. A pass that the gate does not let through is
// "over_budget" or "inconclusive".
std::string OutcomeName(const v1::Run& run);

// A model in a file goes by the file's name, whichever checkout it lies in.
std::string ModelName(const std::string& model);

// "auto, nchw, nhwc", or "all, 1 to 1024".
std::string AllowedValues(const v1::BackendOption& option);

bool IsUtf8(absl::string_view text);

// `text` with control characters and invalid UTF-8 written as \xNN. Protobuf refuses a message with
// invalid UTF-8 in it, and a terminal obeys control characters.
std::string Printable(absl::string_view text);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_NAMES_H_
