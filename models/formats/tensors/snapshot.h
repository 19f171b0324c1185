#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_SNAPSHOT_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_SNAPSHOT_H_

#include <filesystem>
#include <vector>

#include "core/base/files.h"
#include "models/formats/tensors/array.h"

// A snapshot is a model's folder as Hugging Face's hub keeps it, or as save_pretrained writes it.

namespace zooparity {

inline constexpr const char* kSnapshotConfig = "config.json";

// Its model.safetensors, or else model.safetensors.index.json and the shards beside that; and its
// kSnapshotConfig, if it has one. Empty if `path` is no such folder.
std::vector<std::filesystem::path> SnapshotFiles(const std::filesystem::path& path,
                                                 const Files& files);

// From a snapshot, or from one file as ReadTensorFile takes it.
absl::StatusOr<Arrays> ReadWeights(const std::filesystem::path& path, const Files& files,
                                   Allowance& allowance);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_SNAPSHOT_H_
