#include "server/workflows/suite/yaml_fields.h"

#include <set>

#include "absl/strings/str_replace.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

// The line is that of `place`, if the parser knows it.
Field Within(const Field& outer, std::string key, const YAML::Node& place,
             const YAML::Node& value) {
  return {std::move(key), place.Mark().is_null() ? outer.line : place.Mark().line + 1,
          std::make_shared<YAML::Node>(value)};
}

}  // namespace

absl::StatusOr<std::string> Field::Text() const {
  if (value->IsNull() || (value->IsScalar() && value->Scalar().empty()))
    return Refuse(key, " has no value");
  if (!value->IsScalar()) return Refuse(key, " must be one value");
  if (!IsUtf8(value->Scalar())) return Refuse(key, " is not valid UTF-8");
  return value->Scalar();
}

absl::StatusOr<std::vector<Field>> Field::Items() const {
  if (!value->IsSequence()) return std::vector{*this};
  if (value->size() == 0) return Refuse(key, " is empty");
  std::vector<Field> items;
  for (const YAML::Node& item : *value) items.push_back(Within(*this, key, item, item));
  return items;
}

absl::StatusOr<std::vector<std::string>> Field::Texts() const {
  ASSIGN_OR_RETURN(const std::vector<Field> items, Items());
  std::vector<std::string> texts;
  for (const Field& item : items) {
    ASSIGN_OR_RETURN(texts.emplace_back(), item.Text());
  }
  return texts;
}

absl::StatusOr<Fields> Fields::Of(const Field& mapping) {
  Fields fields;
  RETURN_IF_ERROR(fields.Add(mapping, 0));
  return fields;
}

absl::Status Fields::Add(const Field& mapping, int depth) {
  constexpr int kDeepestMerge = 4;
  if (!mapping.value->IsMap())
    return mapping.Refuse(mapping.key, " must be lines of the form `key: value`");
  if (depth > kDeepestMerge) return mapping.Refuse("<< is nested too deeply");
  std::set<std::string> seen;
  std::optional<Field> merged;
  for (const auto& entry : *mapping.value) {
    const Field field = Within(mapping, entry.first.Scalar(), entry.first, entry.second);
    const std::string key = absl::StrReplaceAll(field.key, {{"_", "-"}});
    if (!seen.insert(key).second) return field.Refuse(field.key, " is given twice");
    if (key == "<<") {
      merged = field;
    } else {
      emplace(key, field);
    }
  }
  if (!merged) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Field> sources, merged->Items());
  for (const Field& source : sources) RETURN_IF_ERROR(Add(source, depth + 1));
  return absl::OkStatus();
}

std::optional<Field> Fields::Take(const std::string& key) {
  auto node = extract(key);
  return node ? std::optional(std::move(node.mapped())) : std::nullopt;
}

absl::StatusOr<Field> ParseYaml(const std::string& text) {
  try {
    std::optional<Field> found;
    for (const YAML::Node& document : YAML::LoadAll(text)) {
      if (document.IsNull()) continue;
      const Field field = Within({}, "the file", document, document);
      if (found) return field.Refuse("a second document begins here");
      found = field;
    }
    if (!found) return Refusal("it has nothing but comments");
    return *found;
  } catch (const YAML::Exception& error) {
    return Refusal("line ", error.mark.line + 1, ": this is not YAML: ", error.msg);
  }
}

}  // namespace zooparity
