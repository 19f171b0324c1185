#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_EXTERNAL_PATH_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_EXTERNAL_PATH_H_

#include <filesystem>
#include <string>

#include "core/base/files.h"

namespace zooparity {

// The file that a location in a model's external data stands for. It is refused unless it lies in
// the model's folder. A link may also lead where the model's own link does, as in the cache of a
// model hub.
absl::StatusOr<std::filesystem::path> ExternalPathOf(const std::filesystem::path& model,
                                                     const std::string& location,
                                                     const Files& files);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_EXTERNAL_PATH_H_
