#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_DRAWN_LAYERS_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_DRAWN_LAYERS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/workers/catalog.h"
#include "zooparity/program.pb.h"

namespace zooparity {

// The layers that are drawn together.
enum class LayerFamily {
  kImages,
  kTransformers,
  kVolumes,
  kConvolutions,
  kPoolings,
  kNorms,
  kAttention
};

// The families that take turns in a sweep of these SweepRequest.kinds. No kinds stand for all.
absl::StatusOr<std::vector<LayerFamily>> FamiliesOf(const std::vector<std::string>& kinds);

// The passes of one layer, as `side` runs them, at a shape where kernels tend to go wrong: few or
// odd channels, tails, strides above the window, uneven padding. It is small enough for a
// reference kernel to take well under a second. The seed and the number decide its kind and its
// window; each `variation` of it has other sizes. Empty if none were found that fit the window.
absl::StatusOr<std::vector<Program>> DrawLayer(const std::vector<LayerFamily>& turns, uint64_t seed,
                                               int number, int variation, const SideSpec& side);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_DRAWN_LAYERS_H_
