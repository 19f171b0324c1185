#ifndef ZOOPARITY_MODELS_INPUTS_PACK_H_
#define ZOOPARITY_MODELS_INPUTS_PACK_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace zooparity {

struct PackOptions {
  // A folder of images or of class folders, or a .lst.
  std::filesystem::path source;
  // The .rec. The .idx goes beside it.
  std::filesystem::path output;
  // Where a .lst's relative paths start. If empty, in the .lst's folder.
  std::filesystem::path root;
  // The folders' names are the class numbers. Otherwise their positions in sorted order are.
  bool labels_from_names = false;
  // Leave out a missing, damaged or unsupported image, rather than stop.
  bool skip_unreadable = false;
  // Replace an output that has other contents.
  bool overwrite = false;
};

struct PackSummary {
  int64_t records = 0;
  int64_t classes = 0;  // Distinct labels.
  int64_t largest_label = 0;
  int64_t bytes = 0;  // Of the .rec.
  std::filesystem::path index;
  // "path: reason" for all that was left out, other than hidden and system files that are no
  // images.
  std::vector<std::string> skipped;
  // As in Listing.
  int64_t loose_images = 0;
  int64_t loose_label = 0;
};

// Writes an image RecordIO file and its index. Each image is decoded to prove it sound, and stored
// as its original bytes. The same source gives the same bytes, and a failure changes nothing.
absl::StatusOr<PackSummary> Pack(const PackOptions& options);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_PACK_H_
