#include "models/inputs/class_folders.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "core/base/file.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/image_format.h"
#include "models/inputs/image_record.h"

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

bool HoldsImage(const fs::path& path) {
  const absl::StatusOr<File> file = File::Open(path);
  return file.ok() && FormatOf(file->Read(0, kSignatureBytes).value_or(""));
}

// A damaged one counts, and so does one of a format that is not read, so that neither is left out
// unless the user says so.
bool IsImage(const fs::path& path) { return IsNamedAsImage(path) || HoldsImage(path); }

void Skip(const fs::path& path, absl::string_view reason, Listing& listing) {
  listing.skipped.push_back(absl::StrCat(path.native(), ": ", reason));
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

// Without the hidden ones.
absl::StatusOr<std::vector<fs::path>> SortedEntries(const fs::path& folder, Listing& listing) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    entries.push_back(entry->path());
  if (error) return Refusal(folder.native(), ": cannot list it: ", error.message());
  std::sort(entries.begin(), entries.end());
  for (const fs::path& entry : entries) {
    if (IsHiddenOrSystem(entry) && HoldsImage(entry)) Skip(entry, "is hidden", listing);
  }
  std::erase_if(entries, IsHiddenOrSystem);
  return entries;
}

void AddFile(const fs::path& file, float label, Listing& listing) {
  if (!IsImage(file)) return Skip(file, "is not an image", listing);
  listing.images.push_back({.id = listing.images.size(), .labels = {label}, .path = file});
}

absl::Status AddFolder(const fs::path& folder, float label, Listing& listing) {
  if (LinksToItsOwnAncestor(folder)) {
    Skip(folder, "links to a folder that holds it", listing);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const std::vector<fs::path> entries, SortedEntries(folder, listing));
  for (const fs::path& entry : entries) {
    if (IsFolder(entry)) {
      RETURN_IF_ERROR(AddFolder(entry, label, listing));
    } else {
      AddFile(entry, label, listing);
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
  Listing listing;
  ASSIGN_OR_RETURN(const std::vector<fs::path> entries, SortedEntries(root, listing));
  int64_t folders = 0;
  std::vector<fs::path> files;
  for (const fs::path& entry : entries) {
    if (!IsFolder(entry)) {
      files.push_back(entry);
      continue;
    }
    int64_t label = folders++;
    if (labels_from_names) {
      ASSIGN_OR_RETURN(label, LabelFromName(entry));
    }
    const size_t before = listing.images.size();
    RETURN_IF_ERROR(AddFolder(entry, static_cast<float>(label), listing));
    if (listing.images.size() > before)
      listing.loose_label = std::max(listing.loose_label, label + 1);
  }
  const int64_t in_classes = std::ssize(listing.images);
  for (const fs::path& file : files)
    AddFile(file, static_cast<float>(listing.loose_label), listing);
  listing.loose_images = std::ssize(listing.images) - in_classes;
  // The number after the largest would be some real class.
  if (labels_from_names && listing.loose_images > 0) {
    return Refusal(listing.images[in_classes].path.native(), ": is in no class folder, so no name ",
                   "gives its label; move it, or let the classes be numbered in sorted order");
  }
  return listing;
}

}  // namespace zooparity
