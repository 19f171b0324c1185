#include "tests/support/awkward_images.h"

#include <algorithm>
#include <functional>
#include <map>
#include <memory>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "models/inputs/batches.h"
#include "models/inputs/random.h"

namespace zooparity {
namespace {

struct Pixel {
  // Of a normalised, photograph-like image: here, and in the corner of this channel.
  float photo;
  float corner;
  // Standard normal.
  float noise;
  int64_t sample, row, column, size;
};

using Recipe = float (*)(const Pixel&);

const std::map<std::string, Recipe>& Recipes() {
  static const auto* const recipes = new std::map<std::string, Recipe>{
      {"photo", [](const Pixel& p) { return p.photo; }},
      {"one_label", [](const Pixel& p) { return p.photo; }},
      {"noise", [](const Pixel& p) { return p.noise; }},
      {"raw", [](const Pixel& p) { return std::round(p.photo * 57 + 115); }},
      {"flat", [](const Pixel& p) { return p.corner; }},
      {"black", [](const Pixel& /*p*/) { return 0.0F; }},
      {"white", [](const Pixel& /*p*/) { return 255.0F; }},
      {"letterbox",
       [](const Pixel& p) {
         return p.row < p.size / 3 || p.row > 2 * p.size / 3 ? -2.1F : p.photo;
       }},
      {"checkerboard",
       [](const Pixel& p) { return (p.row + p.column) % 2 == 0 ? p.corner : 1.3F; }},
      {"tiles",
       [](const Pixel& p) { return (p.row / 8 + p.column / 8) % 2 == 0 ? p.corner : 1.3F; }},
      {"stripes",
       [](const Pixel& p) { return p.corner * static_cast<float>(p.column % (3 + p.sample % 5)); }},
      {"one_spot",
       [](const Pixel& p) {
         return p.row == p.size / 2 && p.column == p.size / 3 ? 1000 * p.photo : 0;
       }},
      {"one_bright_sample",
       [](const Pixel& p) { return p.sample == 0 ? 1e4F * p.photo : p.photo; }},
      {"offset", [](const Pixel& p) { return 1000 + p.photo; }},
      {"tiny", [](const Pixel& p) { return 1e-30F * p.photo; }},
      {"huge", [](const Pixel& p) { return 1e10F * p.photo; }},
  };
  return *recipes;
}

}  // namespace

std::vector<std::string> ImageKinds() {
  std::vector<std::string> kinds;
  for (const auto& [kind, recipe] : Recipes()) kinds.push_back(kind);
  return kinds;
}

absl::StatusOr<FillBatch> AwkwardBatches(const std::string& kind, uint64_t seed,
                                         const Graph& graph) {
  const Nchw shape(graph.nodes.front().shape);
  const int64_t classes = graph.nodes.back().shape[1];
  ASSIGN_OR_RETURN(std::unique_ptr<Dataset> photos,
                   Dataset::Generate(seed, 2 * shape.n, shape.h, classes));
  const auto source = std::make_shared<BatchSource>(
      std::move(photos),
      BatchOptions{seed, shape.n, shape.h, graph.loss == v1::LOSS_SEEDED ? 0 : classes,
                   Sampling::kTraining, shape.w});
  return [=, recipe = Recipes().at(kind)](uint64_t /*same_seed*/, int step, std::span<float> images,
                                          std::span<int32_t> labels) {
    std::vector<float> photo(images.size()), noise(images.size());
    RETURN_IF_ERROR(source->Fill(step, photo, labels));
    FillNormal(seed, absl::StrCat("noise", step), 1, noise);
    for (int64_t i = 0; i < std::ssize(images); ++i) {
      const int64_t pixel = i % shape.pixels();
      images[i] = recipe({photo[i], photo[i - pixel], noise[i], i / (shape.c * shape.pixels()),
                          pixel / shape.w, pixel % shape.w, shape.h});
    }
    if (kind == "one_label") std::ranges::fill(labels, 0);
    return absl::OkStatus();
  };
}

}  // namespace zooparity
