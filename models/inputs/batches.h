#ifndef ZOOPARITY_MODELS_INPUTS_BATCHES_H_
#define ZOOPARITY_MODELS_INPUTS_BATCHES_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "absl/status/status.h"
#include "models/inputs/dataset.h"
#include "models/inputs/image.h"

namespace zooparity {

// Every kind wraps round at the end of the data.
enum class Sampling {
  // A new seeded order for each pass. The short edge is resized to image_size * 8 / 7, then come a
  // seeded crop and mirror, and ImageNet's normalisation.
  kTraining,
  // The same, with a centre crop and no mirror.
  kInference,
  // As MXNet's test_training: file order, a centre crop, the raw levels. Only an image that is too
  // small is resized.
  kMxnetTest,
};

struct BatchOptions {
  using PerChannel = std::array<float, Image::kChannels>;

  // As `short_edge`: no crop, and the whole image is averaged down to the size.
  static constexpr int64_t kWholeImage = -1;

  int64_t width() const { return image_width == 0 ? image_size : image_width; }
  int channels() const { return is_gray ? 1 : Image::kChannels; }

  uint64_t seed;
  int64_t batch;
  // The height, and the width too unless that is given.
  int64_t image_size;
  // 0 if no labels are wanted.
  int64_t classes;
  Sampling sampling;

  int64_t image_width = 0;
  bool is_gray = false;
  bool channels_last = false;

  // Each takes the place of the sampling's own. An image is still enlarged if the crop needs that.
  std::optional<int64_t> short_edge;
  // As fractions of the brightest level.
  std::optional<PerChannel> mean;
  std::optional<PerChannel> deviation;
  // Those two were given as levels and divided by 255. They are the same levels in a 16-bit image.
  bool are_levels = false;
};

// Turns records into batches. A batch depends on the data, the options and the step alone, and has
// the same bits for any thread count and host. Thread-safe.
class BatchSource {
 public:
  BatchSource(std::shared_ptr<const Dataset> dataset, BatchOptions options);

  // Refuses bad data before any work starts: checks the framing, label, image header and
  // completeness of each record that the first `steps` steps read. It decodes nothing, so damage
  // within an image shows only in Fill.
  absl::Status Check(int64_t steps) const;

  // `images` is batch x channels x height x width, in RGB order. Steps count from 0.
  absl::Status Fill(int64_t step, std::span<float> images, std::span<int32_t> labels) const;

  // A sample is one image of one batch; they are numbered on through the steps.
  int64_t RecordOf(int64_t sample) const;

 private:
  std::shared_ptr<const Dataset> dataset_;
  BatchOptions options_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_BATCHES_H_
