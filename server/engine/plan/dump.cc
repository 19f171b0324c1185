#include "server/engine/plan/dump.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "core/base/names.h"
#include "core/base/staged_file.h"
#include "core/base/status_macros.h"
#include "core/recording/layout.h"
#include "server/engine/verdict/known_faults.h"

namespace zooparity {
namespace {

std::string NameInDump(const Tensor& tensor) {
  const std::string phase = tensor.origin() == ORIGIN_COMPUTED ? Name(tensor.phase()) : "given";
  return absl::StrCat(tensor.layer(), "/", phase, "/", tensor.name());
}

int64_t BytesOf(const Tensor& tensor) {
  return ElementCount(ShapeOf(tensor)) * SizeOf(tensor.type());
}

}  // namespace

bool IsChosen(const std::string& pattern, const Tensor& tensor) {
  return tensor.origin() != ORIGIN_VIEW &&
         (Matches(pattern, tensor.layer()) || Matches(pattern, NameInDump(tensor)));
}

absl::Status Dump(const Recording& recording,
                  const google::protobuf::RepeatedPtrField<std::string>& patterns,
                  const std::filesystem::path& path) {
  nlohmann::json entries = nlohmann::json::object();
  std::vector<TensorId> chosen;
  int64_t end = 0;
  for (TensorId id = 0; id < recording.program().tensors_size(); ++id) {
    const Tensor& tensor = recording.tensor(id);
    // A trace has a given tensor once for each operation that reads it.
    const std::string name = NameInDump(tensor);
    if (entries.contains(name) || std::ranges::none_of(patterns, [&](const std::string& pattern) {
          return IsChosen(pattern, tensor);
        }))
      continue;
    entries[name] = {{"dtype", absl::AsciiStrToUpper(TypeName(tensor.type()))},
                     {"shape", ShapeOf(tensor)},
                     {"data_offsets", {end, end + BytesOf(tensor)}}};
    end += BytesOf(tensor);
    chosen.push_back(id);
  }
  std::string header = entries.dump();
  header.resize((header.size() + 7) / 8 * 8, ' ');
  const uint64_t length = header.size();

  ASSIGN_OR_RETURN(const std::unique_ptr<StagedFile> staged, StagedFile::CreatePrivate(path));
  RETURN_IF_ERROR(staged->file().Append({reinterpret_cast<const char*>(&length), sizeof length}));
  RETURN_IF_ERROR(staged->file().Append(header));
  for (const TensorId id : chosen) {
    const Tensor& tensor = recording.tensor(id);
    const Shape shape = ShapeOf(tensor);
    std::vector<std::byte> bytes(BytesOf(tensor));
    TensorView(tensor.type(), shape, RowMajor(shape), bytes.data()).CopyFrom(recording.View(id));
    RETURN_IF_ERROR(
        staged->file().Append({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }
  RETURN_IF_ERROR(staged->Seal());
  return staged->Publish();
}

}  // namespace zooparity
