#include "models/formats/tensors/snapshot.h"

#include <algorithm>
#include <string>

#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/tensor_files.h"

namespace zooparity {

std::vector<std::filesystem::path> SnapshotFiles(const std::filesystem::path& path,
                                                 const Files& files) {
  std::vector<std::filesystem::path> paths;
  if (files.Exists(path / kSnapshotConfig)) paths.push_back(path / kSnapshotConfig);
  if (const std::filesystem::path whole = path / "model.safetensors"; files.Exists(whole)) {
    paths.push_back(whole);
    return paths;
  }
  const std::filesystem::path index = path / "model.safetensors.index.json";
  if (!files.Exists(index)) return {};
  paths.push_back(index);
  for (const std::string& name : files.Beside(index)) {
    if (name.starts_with("model-") && name.ends_with(".safetensors")) paths.push_back(path / name);
  }
  std::ranges::sort(paths);
  return paths;
}

absl::StatusOr<Arrays> ReadWeights(const std::filesystem::path& path, const Files& files,
                                   Allowance& allowance) {
  const std::vector<std::filesystem::path> parts = SnapshotFiles(path, files);
  if (parts.empty()) {
    if (files.Exists(path / "."))
      return Refusal(path.native(),
                     ": has no model.safetensors, and no other format of a snapshot is read");
    ASSIGN_OR_RETURN(const File file, files.Open(path));
    return ReadTensorFile(file, allowance);
  }
  // The index says only which shard has which tensor, and a tensor that none has is missed later.
  Arrays all;
  for (const std::filesystem::path& part : parts) {
    if (part.extension() == ".json") continue;
    ASSIGN_OR_RETURN(const File file, files.Open(part));
    ASSIGN_OR_RETURN(Arrays shard, ReadSafetensors(file, allowance));
    all.merge(shard);
    if (!shard.empty())
      return Refusal(file.name(), ": another shard has ", Quoted(shard.begin()->first), " too");
  }
  return all;
}

}  // namespace zooparity
