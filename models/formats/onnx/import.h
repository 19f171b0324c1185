#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_IMPORT_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_IMPORT_H_

#include "core/base/files.h"
#include "models/formats/lowering/importer.h"

namespace zooparity {

// `files` is where the tensors that lie outside the model's file are looked for.
absl::StatusOr<ImportedModel> ImportOnnx(const File& file, const Files& files,
                                         const ImportOptions& options);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_IMPORT_H_
