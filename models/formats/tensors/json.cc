#include "models/formats/tensors/json.h"

#include <cmath>

#include "core/base/refusal.h"

namespace zooparity {
namespace {

constexpr int kDeepest = 32;

// Without the library's "[json.exception.parse_error.101] ".
absl::string_view Plainly(absl::string_view message) {
  return message.substr(message.find(' ') + 1, 200);
}

// The parser itself takes any depth, but copying or printing a value recurses.
bool IsTooDeep(absl::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= kDeepest; ++i) {
    if (text[i] == '"') in_string = !in_string;
    if (in_string) {
      i += text[i] == '\\' ? 1 : 0;
    } else {
      depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
  }
  return depth > kDeepest;
}

}  // namespace

std::vector<int64_t> WholeNumbers(const Json& array) {
  std::vector<int64_t> numbers;
  numbers.reserve(array.size());
  for (const Json& entry : array.get_ref<const Json::array_t&>()) {
    const auto number = entry.get<double>();
    numbers.push_back(number == std::floor(number) && std::abs(number) < 0x1p53
                          ? static_cast<int64_t>(number)
                          : -1);
  }
  return numbers;
}

absl::Status ReadJson(absl::string_view text,
                      const std::function<absl::Status(const Json&)>& read) {
  if (IsTooDeep(text)) return Refusal("its JSON is nested deeper than the limit of ", kDeepest);
  try {
    return read(Json::parse(text.begin(), text.end()));
  } catch (const Json::parse_error& error) {
    return Refusal("its JSON is damaged: ", Plainly(error.what()));
  } catch (const Json::exception& error) {
    return Refusal("its JSON is not as the format has it: ", Plainly(error.what()));
  }
}

}  // namespace zooparity
