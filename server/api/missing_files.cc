#include "server/api/missing_files.h"

#include <filesystem>
#include <set>

#include "absl/strings/str_replace.h"
#include "core/base/names.h"
#include "models/formats/onnx/import.h"

namespace zooparity {

v1::MissingFiles MissingFilesOf(const v1::Comparison& request, const FileSources& sources) {
  // More than a request can list among its uploads, and less than a reply can hold.
  constexpr size_t kMostBytes = size_t{1} << 20;
  v1::MissingFiles missing;
  if (!request.uploads().contains(request.model())) return missing;
  v1::Comparison alone;
  (*alone.mutable_uploads())[request.model()] = request.uploads().at(request.model());
  const absl::StatusOr<RequestFiles> files = RequestFiles::Of(alone, sources);
  const absl::StatusOr<File> model = files.ok() ? files->Open(request.model()) : files.status();
  if (!model.ok()) return missing;

  std::set<std::filesystem::path> uploaded;
  for (const auto& [path, digest] : request.uploads())
    uploaded.insert(std::filesystem::path(path).lexically_normal());
  const std::filesystem::path folder = std::filesystem::path(request.model()).parent_path();
  size_t bytes = 0;
  for (const std::string& location : ExternalLocationsOf(*model)) {
    const std::filesystem::path path = folder / absl::StrReplaceAll(location, {{"\\", "/"}});
    if (uploaded.contains(path.lexically_normal()) || !IsUtf8(location)) continue;
    bytes += location.size();
    if (bytes > kMostBytes) break;
    missing.add_locations(location);
  }
  return missing;
}

}  // namespace zooparity
