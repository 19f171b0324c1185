#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_H_

#include <cstdint>
#include <limits>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "core/base/refusal.h"

namespace zooparity {

struct ImageSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const ImageSize&) const = default;
};

// A header of a few bytes can claim any size, so ask this before allocating.
inline absl::Status CheckPixelLimit(ImageSize size) {
  constexpr int64_t kMaxPixels = 128'000'000;
  if (size.width <= kMaxPixels / size.height) return absl::OkStatus();
  return Refusal(size.width, "x", size.height, " pixels is over the limit of 128 million");
}

// RGB, interleaved, row after row.
template <typename Level>
struct BasicImage {
  static constexpr int kChannels = 3;
  static constexpr int kBrightest = std::numeric_limits<Level>::max();

  explicit BasicImage(ImageSize size) : size(size), pixels(size.width * size.height * kChannels) {}

  Level* At(int64_t x, int64_t y) { return &pixels[(y * size.width + x) * kChannels]; }
  const Level* At(int64_t x, int64_t y) const { return &pixels[(y * size.width + x) * kChannels]; }

  ImageSize size;
  std::vector<Level> pixels;
};

using Image = BasicImage<uint8_t>;
using Image16 = BasicImage<uint16_t>;
// With as many bits as its file has.
using AnyImage = std::variant<Image, Image16>;

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_H_
