#include "server/web/forms/photos.h"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <utility>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/image_decoding.h"
#include "models/inputs/image_record.h"
#include "models/inputs/recordio.h"

namespace zooparity {
namespace {

namespace fs = std::filesystem;

// The folder at that depth of the path. Empty if the file itself is there.
std::string FolderAt(const fs::path& path, int depth) {
  return std::distance(path.begin(), path.end()) > depth + 1 ? *std::next(path.begin(), depth) : "";
}

absl::StatusOr<std::string> ReadPhoto(const fs::path& path, const Files& files) {
  ASSIGN_OR_RETURN(const File file, files.Open(path));
  if (file.size() > kMaxRecordSize) return Refusal(path.native(), ": is over the limit of 512 MiB");
  ASSIGN_OR_RETURN(std::string bytes, file.Read(0, file.size()));
  RETURN_IF_ERROR(At(path.native(), DecodeImage(bytes).status()));
  return bytes;
}

}  // namespace

absl::StatusOr<File> PackPhotos(const std::vector<std::string>& paths, const Files& files,
                                const std::string& name) {
  std::vector<fs::path> photos(paths.begin(), paths.end());
  const auto shares_root = [&](const fs::path& path) {
    return FolderAt(path, 0) == FolderAt(paths.front(), 0);
  };
  const int depth = std::ranges::all_of(photos, shares_root) ? 1 : 0;
  std::ranges::sort(photos, {}, [&](const fs::path& path) {
    return std::pair(FolderAt(path, depth).empty(), path);
  });

  ASSIGN_OR_RETURN(File records, File::CreateTemporary(name));
  float label = 0;
  for (size_t index = 0; index < photos.size(); ++index) {
    if (index > 0 && FolderAt(photos[index], depth) != FolderAt(photos[index - 1], depth)) ++label;
    ASSIGN_OR_RETURN(std::string image, ReadPhoto(photos[index], files));
    RETURN_IF_ERROR(AppendRecord(
        SerializeImageRecord({.id = index, .labels = {label}, .image = std::move(image)}),
        records));
  }
  return records;
}

}  // namespace zooparity
