#ifndef ZOOPARITY_MODELS_FORMATS_TENSORS_SNAPSHOT_CONFIG_H_
#define ZOOPARITY_MODELS_FORMATS_TENSORS_SNAPSHOT_CONFIG_H_

#include <filesystem>

#include "core/base/files.h"
#include "models/zoo/zoo.h"

namespace zooparity {

// Refuses a snapshot whose config.json describes another network than `model` in a way that the
// shapes of its weights do not show. Any path without such a file passes.
absl::Status CheckSnapshotConfig(const std::filesystem::path& snapshot, const Files& files,
                                 const ZooModel& model);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_TENSORS_SNAPSHOT_CONFIG_H_
