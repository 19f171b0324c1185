#ifndef ZOOPARITY_MODELS_FORMATS_IMPORT_H_
#define ZOOPARITY_MODELS_FORMATS_IMPORT_H_

#include <filesystem>
#include <optional>

#include "core/base/files.h"
#include "models/formats/lowering/importer.h"

namespace zooparity {

// Tells ONNX from MXNet by the contents, and says what any other file is. A model that cannot run
// is refused once, with all the reasons that show without running it.
absl::StatusOr<ImportedModel> ImportModel(const File& file, const Files& files,
                                          const ImportOptions& options);

// For PREFIX-symbol.json, the PREFIX-NNNN.params of the latest epoch, if there is one.
std::optional<std::filesystem::path> FindMxnetWeights(const std::filesystem::path& symbol,
                                                      const Files& files);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_IMPORT_H_
