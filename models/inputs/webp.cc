#include "models/inputs/webp.h"

#include <webp/decode.h>

#include <cstring>

#include "core/base/status_macros.h"

namespace zooparity {
namespace {

const uint8_t* DataOf(absl::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

absl::Status RefuseDamaged() { return Refusal("the WebP image is damaged"); }

}  // namespace

absl::StatusOr<ImageSize> InspectWebp(absl::string_view bytes) {
  // "RIFF", and the length of what follows these eight bytes.
  uint32_t header[2] = {};
  if (bytes.size() >= sizeof(header)) std::memcpy(header, bytes.data(), sizeof(header));
  if (sizeof(header) + header[1] > bytes.size()) return Refusal("the WebP image is truncated");
  WebPBitstreamFeatures features = {};
  if (WebPGetFeatures(DataOf(bytes), bytes.size(), &features) != VP8_STATUS_OK)
    return RefuseDamaged();
  if (features.has_animation != 0) return Refusal("an animated WebP image is not supported");
  const ImageSize size = {features.width, features.height};
  if (size.width < 1 || size.height < 1) return RefuseDamaged();
  RETURN_IF_ERROR(CheckPixelLimit(size));
  return size;
}

absl::StatusOr<AnyImage> DecodeWebp(absl::string_view bytes) {
  ASSIGN_OR_RETURN(const ImageSize size, InspectWebp(bytes));
  Image image(size);
  if (WebPDecodeRGBInto(DataOf(bytes), bytes.size(), image.pixels.data(), image.pixels.size(),
                        static_cast<int>(size.width) * Image::kChannels) == nullptr) {
    return RefuseDamaged();
  }
  return AnyImage(std::move(image));
}

}  // namespace zooparity
