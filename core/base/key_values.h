#ifndef ZOOPARITY_CORE_BASE_KEY_VALUES_H_
#define ZOOPARITY_CORE_BASE_KEY_VALUES_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace zooparity {

// The form `name[:key=value,...]`, in which a request gives a side or a fault.
struct KeyValues {
  std::string name;
  std::map<std::string, std::string> values;
};

absl::StatusOr<KeyValues> ParseKeyValues(const std::string& text);
std::string ToText(const KeyValues& parsed);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_KEY_VALUES_H_
