#include "models/formats/onnx/external_path.h"

#include "absl/strings/str_replace.h"
#include "core/base/refusal.h"

namespace zooparity {

absl::StatusOr<std::filesystem::path> ExternalPathOf(const std::filesystem::path& model,
                                                     const std::string& location,
                                                     const Files& files) {
  const std::filesystem::path relative =
      std::filesystem::path(absl::StrReplaceAll(location, {{"\\", "/"}})).lexically_normal();
  std::filesystem::path path = model.parent_path() / relative, target = files.Resolve(path);
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string::npos ||
      !(LiesUnder(target, files.Resolve(model.parent_path() / ".")) ||
        LiesUnder(target, files.Resolve(model).parent_path()))) {
    return Refusal("its external data, ", Quoted(location), ", must lie in the model's folder");
  }
  return path;
}

}  // namespace zooparity
