#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_CODECS_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_CODECS_H_

#include <opencv2/core.hpp>

#include <cstdint>
#include <vector>

namespace zooparity {

// OpenCV's codecs bring over 100 shared libraries, which would take most of the time of a short
// command. So they are a module of their own, which is loaded for the first image.
struct ImageCodecs {
  static constexpr const char* kModule = "libzooparity_image_codecs.so";
  static constexpr const char* kSymbol = "kZooparityImageCodecs";

  // In 8 or 16 bits. Empty if it cannot be decoded.
  cv::Mat (*decode_as_bgr)(const cv::Mat& bytes);
  // Without compression.
  bool (*encode_as_png)(const cv::Mat& bgr, std::vector<uint8_t>& png);
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_CODECS_H_
