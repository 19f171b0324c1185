#include "models/inputs/class_folders.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "models/files/file.h"
#include "models/files/refusal.h"
#include "models/inputs/image_record.h"
#include "models/inputs/image_validation.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

namespace fs = std::filesystem;

bool IsHiddenOrSystem(const fs::path& path) {
  const std::string name = absl::AsciiStrToLower(path.filename().native());
  return absl::StartsWith(name, ".") || name == "thumbs.db" || name == "desktop.ini" ||
         name == "__macosx" || name == "lost+found";
}

bool IsFolder(const fs::path& path) {
  std::error_code error;
  return fs::is_directory(path, error);
}

// A file that is named as an image counts as one, so that a damaged one is not quietly left out.
bool IsImage(const fs::path& path) {
  const std::string extension = absl::AsciiStrToLower(path.extension().native());
  if (extension == ".jpg" || extension == ".jpeg" || extension == ".png") return true;
  const absl::StatusOr<File> file = File::Open(path);
  return file.ok() && IsJpegOrPng(file->Read(0, 8).value_or(""));
}

// Whether `folder` is a link that leads back to a folder on the way to it, or to one above that.
bool LinksToItsOwnAncestor(const fs::path& folder) {
  std::error_code error;
  if (!fs::is_symlink(folder, error)) return false;
  const std::string target = fs::canonical(folder, error) / "";
  if (error) return false;
  for (fs::path above = folder.parent_path(); above.has_relative_path();
       above = above.parent_path()) {
    if ((fs::canonical(above, error) / "").native().starts_with(target)) return true;
  }
  return false;
}

absl::StatusOr<std::vector<fs::path>> SortedEntries(const fs::path& folder) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (!IsHiddenOrSystem(entry->path())) entries.push_back(entry->path());
  }
  if (error) return Refusal(folder.native(), ": cannot list it: ", error.message());
  std::sort(entries.begin(), entries.end());
  return entries;
}

void Skip(const fs::path& path, absl::string_view reason, Listing& listing) {
  listing.skipped.push_back(absl::StrCat(path.native(), ": ", reason));
}

absl::Status AddFolder(const fs::path& folder, float label, Listing& listing) {
  if (LinksToItsOwnAncestor(folder)) {
    Skip(folder, "links to a folder that holds it", listing);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::vector<fs::path> entries, SortedEntries(folder));
  for (const fs::path& entry : entries) {
    if (IsFolder(entry)) {
      RETURN_IF_ERROR(AddFolder(entry, label, listing));
    } else if (IsImage(entry)) {
      listing.images.push_back({.id = listing.images.size(), .labels = {label}, .path = entry});
    } else {
      Skip(entry, "is not a JPEG or PNG image", listing);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<int64_t> LabelFromName(const fs::path& folder) {
  int64_t label = 0;
  if (absl::SimpleAtoi(folder.filename().native(), &label) && label >= 0 && label < kMaxClasses) {
    return label;
  }
  return Refusal(folder.native(), ": the name is not a class number (0, 1, 2, ...); ",
                 "rename the folder, or let the classes be numbered in sorted order");
}

}  // namespace

absl::StatusOr<Listing> ListClassFolders(const fs::path& root, bool labels_from_names) {
  ASSIGN_OR_RETURN(const std::vector<fs::path> entries, SortedEntries(root));
  Listing listing;
  int64_t folders = 0;
  for (const fs::path& entry : entries) {
    if (!IsFolder(entry)) {
      Skip(entry, "is not in a class folder", listing);
      continue;
    }
    int64_t label = folders++;
    if (labels_from_names) {
      ASSIGN_OR_RETURN(label, LabelFromName(entry));
    }
    RETURN_IF_ERROR(AddFolder(entry, static_cast<float>(label), listing));
  }
  if (folders == 0) {
    return Refusal(root.native(), ": has no class folders; put the images of each class in a ",
                   "folder of their own, or list them in a .lst");
  }
  return listing;
}

}  // namespace zooparity
