#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_JSON_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_JSON_H_

#include <nlohmann/json.hpp>

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

using Json = nlohmann::json;

// The numbers of an array. Throws for anything else; a fraction or a huge number becomes -1.
std::vector<int64_t> WholeNumbers(const Json& array);

// Parses `text` and hands it to `read`, whose accessors may throw where a value is missing or has
// another type. Both kinds of error become refusals.
absl::Status ReadJson(absl::string_view text, const std::function<absl::Status(const Json&)>& read);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_JSON_H_
