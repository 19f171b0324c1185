#ifndef ZOOPARITY_SERVER_WORKFLOWS_SUITE_YAML_FIELDS_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SUITE_YAML_FIELDS_H_

#include <yaml-cpp/yaml.h>

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/refusal.h"

namespace zooparity {

// A key of a YAML mapping with its value. Errors name its line.
struct Field {
  template <typename... Pieces>
  absl::Status Refuse(const Pieces&... pieces) const {
    return Refusal("line ", line, ": ", pieces...);
  }

  absl::StatusOr<std::string> Text() const;
  // One value is a list of one.
  absl::StatusOr<std::vector<Field>> Items() const;
  absl::StatusOr<std::vector<std::string>> Texts() const;

  // As it was written.
  std::string key;
  int line = 1;
  // Behind a pointer, since assigning to a YAML::Node changes the document.
  std::shared_ptr<const YAML::Node> value;
};

// The keys of a mapping, those of `<<` among them. To look one up, write it with "-" for "_".
class Fields : public std::map<std::string, Field> {
 public:
  static absl::StatusOr<Fields> Of(const Field& mapping);

  // Removes it, so that what nobody took can be refused.
  std::optional<Field> Take(const std::string& key);

 private:
  absl::Status Add(const Field& mapping, int depth);
};

// The text must be one document.
absl::StatusOr<Field> ParseYaml(const std::string& text);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SUITE_YAML_FIELDS_H_
