#include "models/inputs/image_transforms.h"

#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include <mutex>

namespace zooparity {
namespace {

cv::Mat ViewOf(Image& image) {
  return {cv::Size(image.size.width, image.size.height), CV_8UC3, image.pixels.data()};
}

// Makes an image of `size` by calling `transform(source, result)`.
template <typename Transform>
absl::StatusOr<Image> ApplyOpenCv(Image& source, ImageSize size, Transform transform) {
  // Callers already work on an image in each thread, and OpenCV's own pool would compete with them.
  static std::once_flag once;
  std::call_once(once, [] { cv::setNumThreads(0); });

  Image result(size);
  try {
    transform(ViewOf(source), ViewOf(result));
  } catch (const cv::Exception& error) {
    return absl::Status(error.code == cv::Error::StsNoMem ? absl::StatusCode::kResourceExhausted
                                                          : absl::StatusCode::kInternal,
                        "OpenCV: " + error.err);
  }
  return result;
}

}  // namespace

absl::StatusOr<Image> Resize(Image image, ImageSize size) {
  if (size == image.size) return image;
  return ApplyOpenCv(image, size, [](const cv::Mat& source, cv::Mat result) {
    cv::resize(source, result, result.size(), 0, 0, cv::INTER_LINEAR_EXACT);
  });
}

absl::StatusOr<Image> TurnUpright(Image image, Orientation orientation) {
  if (orientation == Orientation::kUpright) return image;
  const bool swaps_axes = orientation >= Orientation::kTranspose;
  const ImageSize size = swaps_axes ? ImageSize{image.size.height, image.size.width} : image.size;
  return ApplyOpenCv(image, size, [&](cv::Mat source, cv::Mat result) {
    if (swaps_axes) {
      cv::transpose(source, result);
      source = result;
    }
    switch (orientation) {
      case Orientation::kMirror:
      case Orientation::kRotateClockwise:
        return cv::flip(source, result, /*left to right*/ 1);
      case Orientation::kFlip:
      case Orientation::kRotateAnticlockwise:
        return cv::flip(source, result, /*top to bottom*/ 0);
      case Orientation::kRotate180:
      case Orientation::kTransverse:
        return cv::flip(source, result, /*both*/ -1);
      case Orientation::kUpright:
      case Orientation::kTranspose:
        return;
    }
  });
}

}  // namespace zooparity
