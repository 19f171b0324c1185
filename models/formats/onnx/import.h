#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_IMPORT_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_IMPORT_H_

#include <set>
#include <string>

#include "core/base/files.h"
#include "models/formats/lowering/importer.h"

namespace zooparity {

// `files` is where the tensors that lie outside the model's file are looked for.
absl::StatusOr<ImportedModel> ImportOnnx(const File& file, const Files& files,
                                         const ImportOptions& options);

// Where the tensors that an import would read say that their external data lie, as the file spells
// it. Empty for a file that is no ONNX model, or whose graph is not supported.
std::set<std::string> ExternalLocationsOf(const File& file);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_IMPORT_H_
