#ifndef ZOOPARITY_MODELS_INPUTS_LIST_FILE_H_
#define ZOOPARITY_MODELS_INPUTS_LIST_FILE_H_

#include <filesystem>

#include "absl/status/statusor.h"
#include "models/inputs/listing.h"

namespace zooparity {

// Reads im2rec's .lst: a line of "index TAB label [TAB label ...] TAB path" for each image.
// Relative paths start at `root`.
absl::StatusOr<Listing> ReadListFile(const std::filesystem::path& path,
                                     const std::filesystem::path& root);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_LIST_FILE_H_
