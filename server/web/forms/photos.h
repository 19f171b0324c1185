#ifndef ZOOPARITY_SERVER_WEB_FORMS_PHOTOS_H_
#define ZOOPARITY_SERVER_WEB_FORMS_PHOTOS_H_

#include <string>
#include <vector>

#include "core/base/files.h"

namespace zooparity {

// Packs photos into RecordIO, with the order and labels that `zooparity pack` gives them: each
// folder is a class, and the photos in none come last. A folder that holds them all does not count.
absl::StatusOr<File> PackPhotos(const std::vector<std::string>& paths, const Files& files,
                                const std::string& name);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WEB_FORMS_PHOTOS_H_
