#include "server/engine/plan/seeded_operation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/refusal.h"
#include "core/program/formats.h"
#include "core/program/operations.h"
#include "core/program/shape.h"
#include "core/program/sizes.h"
#include "models/inputs/random.h"

namespace zooparity {
namespace {

bool NeedsPositiveOperands(const Program& excerpt) {
  return std::ranges::any_of(excerpt.operations(), [](const Operation& operation) {
    return std::ranges::any_of(std::array{"sqrt", "log", "pow"}, [&](const char* word) {
      return absl::StrContains(operation.attributes().formula(), word);
    });
  });
}

}  // namespace

absl::StatusOr<Program> ParseOperation(const std::string& bytes) {
  Program program;
  if (!program.ParseFromString(bytes) || program.format_version() != kProgramFormatVersion)
    return Refusal("the operation is not a Program of format ", kProgramFormatVersion);
  if (const absl::Status sound = SizesOf(program).status(); !sound.ok())
    return Refusal("the request is refused: ", sound.message());
  std::set<TensorKey> keys;
  for (const Tensor& tensor : program.tensors()) {
    if (!keys.insert(KeyOf(tensor)).second || tensor.has_base())
      return Refusal("two tensors of the operation are the same");
  }
  return program;
}

void SeedOperands(uint64_t seed, const Program& excerpt, const Recording& recording) {
  for (TensorId id = 0; id < excerpt.tensors_size(); ++id) {
    const Tensor& tensor = excerpt.tensors(id);
    if (tensor.origin() == ORIGIN_COMPUTED) continue;
    const Shape shape = ShapeOf(tensor);
    std::vector<float> drawn(ElementCount(shape));
    const double fan_in = static_cast<double>(drawn.size()) / static_cast<double>(shape[0]);
    FillNormal(seed, absl::StrCat("operand/", id),
               IsReadAs(Role::kWeight, excerpt, id) ? 1 / std::sqrt(fan_in) : 1, drawn);
    Values values(drawn.begin(), drawn.end());
    if (IsReadAs(Role::kVariance, excerpt, id) || NeedsPositiveOperands(excerpt)) {
      for (double& value : values) value = 0.1 + value * value;
    } else if (IsReadAs(Role::kIndices, excerpt, id)) {
      // Some repeat, and some count from the end.
      for (double& value : values) value = std::round(4 * value);
    } else if (IsReadAs(Role::kMask, excerpt, id)) {
      // A third is masked as BERT does it, and the rest is a bias.
      for (double& value : values) value = value < -0.4 ? -1e4 : value;
    } else if (IsReadAs(Role::kLabels, excerpt, id)) {
      const Nchw logits(ShapeOf(excerpt.tensors(excerpt.operations(0).inputs(0))));
      for (double& value : values)
        value = std::fmod(std::floor(std::abs(value) * 1e7), static_cast<double>(logits.c));
    }
    for (double& value : values) value = RoundedTo(tensor.type(), value);
    recording.View(recording.Find(KeyOf(tensor)).value()).Write(values);
  }
}

}  // namespace zooparity
