#include "models/inputs/image_codecs.h"

#include <opencv2/imgcodecs.hpp>

extern "C" const zooparity::ImageCodecs kZooparityImageCodecs = {
    .decode_as_bgr =
        [](const cv::Mat& bytes) {
          return cv::imdecode(bytes, cv::IMREAD_COLOR | cv::IMREAD_ANYDEPTH);
        },
    .encode_as_png =
        [](const cv::Mat& bgr, std::vector<uint8_t>& png) {
          return cv::imencode(".png", bgr, png, {cv::IMWRITE_PNG_COMPRESSION, 0});
        }};
