#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_TENSOR_FILES_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_TENSOR_FILES_H_

#include "core/base/file.h"
#include "models/formats/tensors/array.h"

// Files of named tensors. Each reader's errors begin with the file's name.

namespace zooparity {

bool IsSafetensors(const File& file);

absl::StatusOr<Arrays> ReadSafetensors(const File& file, Allowance& allowance);

// MXNet's own format, in each of its four versions. Arrays with no names are named by their place.
absl::StatusOr<Arrays> ReadMxnetArrays(const File& file, Allowance& allowance);

// NumPy's zip of arrays, which MXNet 2 writes.
absl::StatusOr<Arrays> ReadNpz(const File& file, Allowance& allowance);

// Any of the three, told apart by their contents. MXNet's "arg:" and "aux:" are taken off the
// names.
absl::StatusOr<Arrays> ReadTensorFile(const File& file, Allowance& allowance);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_TENSOR_FILES_H_
