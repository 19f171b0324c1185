#ifndef ZOOPARITY_MODELS_INPUTS_CLASS_FOLDERS_H_
#define ZOOPARITY_MODELS_INPUTS_CLASS_FOLDERS_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "models/inputs/listing.h"

namespace zooparity {

// Lists the images at any depth in each of the folders in `root`, sorted by name. A folder's class
// is its position among them, or with `labels_from_names` the number that is its name. The images
// in `root` itself come last, and get the class after the largest that has an image.
absl::StatusOr<Listing> ListClassFolders(const std::filesystem::path& root, bool labels_from_names);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_CLASS_FOLDERS_H_
