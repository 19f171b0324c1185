#ifndef ZOOPARITY_MODELS_FORMATS_MXNET_IMPORT_H_
#define ZOOPARITY_MODELS_FORMATS_MXNET_IMPORT_H_

#include "core/base/file.h"
#include "models/formats/lowering/importer.h"

namespace zooparity {

// Reads a symbol file, PREFIX-symbol.json.
absl::StatusOr<ImportedModel> ImportMxnet(const File& file, const ImportOptions& options);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_MXNET_IMPORT_H_
