#ifndef ZOOPARITY_MODELS_FORMATS_LOWERING_IMPORTER_H_
#define ZOOPARITY_MODELS_FORMATS_LOWERING_IMPORTER_H_

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "models/formats/tensors/array.h"

namespace zooparity {

inline constexpr int64_t kMostFileNodes = 50'000;

// The family of the last node of a batch norm that keeps its stored statistics in training.
inline constexpr const char* kFrozenBatchNorm = "frozen_batch_norm";

// What a request says of the model in a file.
struct ImportOptions {
  // Null if `inputs` has nothing for the input of that name.
  const Array* Given(const std::string& name, bool is_first = false) const {
    auto found = inputs.find(name);
    if (is_first && found == inputs.end()) found = inputs.find("data");
    return found == inputs.end() ? nullptr : &found->second;
  }

  int64_t batch = 10;
  // If the model does not work at `batch`, its file's own may be taken.
  bool batch_is_open = false;
  // Unset: the file's own, or 224.
  std::optional<int64_t> image_size;
  // By name. That of "data" is for the first input.
  Arrays inputs;
  // Unset: the model's own, or else seeded.
  std::optional<Arrays> weights;
  std::string weights_name;
  Allowance allowance;
  // The graph serves inference too, but is then not always the plainest.
  bool training = true;
};

struct ImportedModel {
  // With the seeded loss.
  Graph graph;
  // Of the first input, as the file has it.
  Shape input;
  // See v1.Report.
  std::vector<std::string> notes;
};

// The names of the nodes, by what is not supported of them.
using Unsupported = std::map<std::string, std::vector<std::string>>;

absl::Status RefuseIfAny(const Unsupported& unsupported);

// Batch, channels, height and width, for a file that leaves them open.
Shape DefaultImages(const ImportOptions& options, int64_t channels = 3);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_LOWERING_IMPORTER_H_
