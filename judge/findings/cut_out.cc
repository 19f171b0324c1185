#include "judge/findings/cut_out.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "core/program/excerpt.h"

namespace zooparity {

absl::StatusOr<wire::Excerpt> CutOut(const Recording& side, int operation, const Recording& source,
                                     int64_t most_bytes) {
  const Excerpt excerpt = ExcerptOf(side.program(), operation);
  std::vector<Layout> layouts;
  layouts.reserve(excerpt.tensors.size());
  for (const TensorId id : excerpt.tensors) layouts.push_back(side.plan().buffers(id).layout());
  Manifest manifest;
  *manifest.mutable_program() = excerpt.program;
  *manifest.mutable_plan() = PlaceBuffers(excerpt.program, layouts);
  for (const int index : excerpt.operations)
    *manifest.mutable_plan()->add_implementations() = side.plan().implementations(index);

  wire::Excerpt result;
  if (manifest.plan().bytes() > most_bytes) return result;
  ASSIGN_OR_RETURN(const Recording copy, Recording::Create(manifest));
  for (TensorId id = 0; id < excerpt.program.tensors_size(); ++id) {
    if (&source == &side) {
      std::ranges::copy(side.Buffer(excerpt.tensors[id]), copy.Buffer(id).begin());
    } else if (copy.tensor(id).origin() != ORIGIN_COMPUTED) {
      const std::optional<TensorId> match = source.Counterpart(copy.tensor(id));
      if (!match) return result;
      copy.View(id).CopyFrom(source.View(*match));
    }
  }
  *result.mutable_manifest() = std::move(manifest);
  result.set_bytes(copy.bytes().data(), copy.bytes().size());
  return result;
}

}  // namespace zooparity
