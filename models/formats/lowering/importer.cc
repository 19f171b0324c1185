#include "models/formats/lowering/importer.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "core/base/refusal.h"
#include "models/formats/tensors/weights.h"

namespace zooparity {

absl::Status RefuseIfAny(const Unsupported& unsupported) {
  if (unsupported.empty()) return absl::OkStatus();
  // So that the message fits in a status of gRPC.
  constexpr size_t kMostNames = 80;
  std::vector<std::string> lines;
  for (const auto& [what, nodes] : unsupported) {
    lines.push_back(
        absl::StrCat(what, nodes.size() == 1 ? " (node " : " (nodes ",
                     Listed(nodes, std::max<size_t>(kMostNames / unsupported.size(), 1)), ")"));
  }
  return Refusal(unsupported.size() == 1 ? "this operator is" : "these operators are",
                 " not supported: ", absl::StrJoin(lines, "; "));
}

Shape DefaultImages(const ImportOptions& options, int64_t channels) {
  const int64_t side = options.image_size.value_or(224);
  return {options.batch, channels, side, side};
}

}  // namespace zooparity
