#include <cstring>
#include <map>

#include "absl/strings/ascii.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/tensors/json.h"
#include "models/formats/tensors/tensor_files.h"

// The length of a JSON header, the header, and then the bytes of the tensors that it lists.

namespace zooparity {
namespace {

constexpr uint64_t kLongestHeader = 16 << 20;

absl::StatusOr<Array> ReadTensor(const File& file, int64_t start, const Json& entry,
                                 Allowance& allowance) {
  const auto name = entry.at("dtype").get<std::string>();
  const std::optional<DataType> type = FormatNamed(absl::AsciiStrToLower(name));
  if (!type || !IsStored(*type)) return Refusal("the type ", Quoted(name), " is not supported");
  const Shape shape = WholeNumbers(entry.at("shape")),
              range = WholeNumbers(entry.at("data_offsets"));
  if (range.size() != 2 || range[0] < 0 || range[0] > range[1])
    return Refusal("its offsets are damaged");
  if (range[1] > file.size() - start)
    return Refusal("the file is truncated: it ends before this tensor does");
  return ReadArray(file, start + range[0], range[1] - range[0], *type, shape, allowance);
}

absl::Status ReadAll(const File& file, Allowance& allowance, Arrays& arrays) {
  uint64_t length = 0;
  ASSIGN_OR_RETURN(const std::string prefix, file.Read(0, sizeof(length)));
  std::memcpy(&length, prefix.data(), prefix.size());
  if (length > kLongestHeader) return Refusal("its header is over the limit of 16 MiB");
  const auto start = static_cast<int64_t>(sizeof(length) + length);
  if (start > file.size()) return Refusal("the file is truncated: it ends inside its header");
  ASSIGN_OR_RETURN(const std::string header,
                   file.Read(sizeof(length), static_cast<int64_t>(length)));
  return ReadJson(header, [&](const Json& entries) -> absl::Status {
    for (const auto& [name, entry] : entries.get_ref<const Json::object_t&>()) {
      if (name == "__metadata__") continue;
      const absl::StatusOr<Array> array = ReadTensor(file, start, entry, allowance);
      RETURN_IF_ERROR(At("tensor " + Quoted(name), array.status()));
      arrays.emplace(name, *array);
    }
    return absl::OkStatus();
  });
}

}  // namespace

bool IsSafetensors(const File& file) {
  // The upper half of the length, and the start of the header.
  return file.Read(4, 5).value_or("") == std::string("\0\0\0\0{", 5);
}

absl::StatusOr<Arrays> ReadSafetensors(const File& file, Allowance& allowance) {
  Arrays arrays;
  RETURN_IF_ERROR(At(file.name(), ReadAll(file, allowance, arrays)));
  return arrays;
}

}  // namespace zooparity
