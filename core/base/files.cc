#include "core/base/files.h"

#include <system_error>

namespace zooparity {

bool Files::Exists(const std::filesystem::path& path) const {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

std::vector<std::string> Files::Beside(const std::filesystem::path& path) const {
  std::vector<std::string> names;
  std::error_code error;
  std::filesystem::directory_iterator entry(path.has_parent_path() ? path.parent_path() : ".",
                                            error);
  for (; !error && entry != end(entry); entry.increment(error))
    names.push_back(entry->path().filename());
  return names;
}

std::filesystem::path Files::Resolve(const std::filesystem::path& path) const {
  std::error_code error;
  return std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
}

bool LiesUnder(const std::filesystem::path& file, const std::filesystem::path& folder) {
  const std::filesystem::path relative =
      file.lexically_normal().lexically_relative(folder.lexically_normal());
  return !relative.empty() && *relative.begin() != "..";
}

}  // namespace zooparity
