#include "models/formats/tensors/weights.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/refusal.h"

namespace zooparity {

const Array* Weights::Find(const std::string& name) const {
  const auto found = arrays_.find(name);
  return found == arrays_.end() ? nullptr : &found->second;
}

std::optional<Array> Weights::Take(const std::string& name, const Shape& shape) {
  const Array* const array = Find(name);
  const bool is_new = used_.insert(name).second;
  if (array != nullptr && array->shape == shape) return array->As(/*integral=*/false);
  if (array != nullptr) {
    misshapen_.push_back(absl::StrCat(name, " (", Describe(array->shape), ", where the model has ",
                                      Describe(shape), ")"));
  } else if (is_new) {
    missing_.push_back(name);
  }
  return std::nullopt;
}

bool IsBookkeeping(const std::string& name) {
  return name.ends_with("num_batches_tracked") || name.ends_with("relative_position_index");
}

absl::Status Weights::Check() const {
  constexpr size_t kMostNames = 32;
  std::vector<std::string> extra, problems;
  for (const auto& [name, array] : arrays_) {
    if (!used_.contains(name) && !IsBookkeeping(name)) extra.push_back(name);
  }
  const auto add = [&](const char* kind, const std::vector<std::string>& names) {
    if (!names.empty())
      problems.push_back(absl::StrCat(names.size(), " ", kind, ": ", Listed(names, kMostNames)));
  };
  add("missing", missing_);
  add("misshapen", misshapen_);
  add("extra", extra);
  if (problems.empty()) return absl::OkStatus();
  return Refusal("the weights of ", file_name_, " do not fit the model; ",
                 absl::StrJoin(problems, "; "));
}

std::string Listed(const std::vector<std::string>& names, size_t most) {
  const size_t shown = std::min(names.size(), most);
  return absl::StrCat(
      absl::StrJoin(std::span(names).first(shown), ", "),
      shown < names.size() ? absl::StrCat(" and ", names.size() - shown, " more") : "");
}

}  // namespace zooparity
