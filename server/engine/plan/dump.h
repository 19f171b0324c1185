#ifndef ZOOPARITY_SERVER_ENGINE_PLAN_DUMP_H_
#define ZOOPARITY_SERVER_ENGINE_PLAN_DUMP_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "core/recording/recording.h"

namespace zooparity {

// Whether a shell pattern matches the tensor's layer, or its name in a dump: "layer/phase/name".
bool IsChosen(const std::string& pattern, const Tensor& tensor);

// Saves the tensors that any pattern chooses as safetensors, in row-major order.
absl::Status Dump(const Recording& recording,
                  const google::protobuf::RepeatedPtrField<std::string>& patterns,
                  const std::filesystem::path& path);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_PLAN_DUMP_H_
