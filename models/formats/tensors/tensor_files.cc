#include "models/formats/tensors/tensor_files.h"

#include "core/base/refusal.h"
#include "core/base/status_macros.h"

namespace zooparity {

absl::StatusOr<Arrays> ReadTensorFile(const File& file, Allowance& allowance) {
  if (IsSafetensors(file)) return ReadSafetensors(file, allowance);
  ASSIGN_OR_RETURN(const std::string& start, file.Read(0, 4));
  if (start.starts_with("\x80")) {
    return Refusal(file.name(),
                   ": is a Python pickle; save the weights with safetensors.torch.save_file");
  }
  const bool is_zip = start == "PK\x03\x04";
  if (!is_zip && !start.starts_with("\x12\x01"))
    return Refusal(file.name(), ": is neither safetensors nor MXNet parameters");
  ASSIGN_OR_RETURN(const Arrays stored,
                   is_zip ? ReadNpz(file, allowance) : ReadMxnetArrays(file, allowance));
  Arrays arrays;
  for (const auto& [name, array] : stored) {
    arrays.emplace(name.starts_with("arg:") || name.starts_with("aux:") ? name.substr(4) : name,
                   array);
  }
  return arrays;
}

}  // namespace zooparity
