#include "models/inputs/image_operations.h"

#include <dlfcn.h>
#include <opencv2/core.hpp>
#include <opencv2/imgproc.hpp>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/inputs/image_codecs.h"
#include "models/inputs/image_format.h"
#include "models/inputs/image_validation.h"
#include "models/inputs/tiff.h"
#include "models/inputs/webp.h"

namespace zooparity {
namespace {

// Shares the pixels. OpenCV has no read-only matrix.
template <typename Level>
cv::Mat ViewOf(const BasicImage<Level>& image) {
  return {cv::Size(image.size.width, image.size.height), sizeof(Level) == 1 ? CV_8UC3 : CV_16UC3,
          const_cast<Level*>(image.pixels.data())};
}

template <typename Level>
AnyImage FromBgr(const cv::Mat& bgr) {
  BasicImage<Level> image({bgr.cols, bgr.rows});
  cv::cvtColor(bgr, ViewOf(image), cv::COLOR_BGR2RGB);
  return image;
}

// Turns OpenCV's exceptions into errors.
template <typename Work>
auto CallOpenCv(const Work& work) -> decltype(work()) {
  // Callers already work on an image in each thread, and OpenCV's own pool would compete with them.
  static std::once_flag once;
  std::call_once(once, [] { cv::setNumThreads(0); });
  try {
    return work();
  } catch (const cv::Exception& error) {
    return absl::Status(error.code == cv::Error::StsNoMem ? absl::StatusCode::kResourceExhausted
                                                          : absl::StatusCode::kInternal,
                        "OpenCV: " + error.err);
  }
}

absl::StatusOr<const ImageCodecs*> LoadCodecs() {
  void* const module = dlopen(ImageCodecs::kModule, RTLD_LAZY);
  const void* const codecs = module == nullptr ? nullptr : dlsym(module, ImageCodecs::kSymbol);
  if (codecs != nullptr) return static_cast<const ImageCodecs*>(codecs);
  return absl::UnavailableError(
      absl::StrCat("the installation cannot read or write images: ", dlerror()));
}

absl::StatusOr<const ImageCodecs*> Codecs() {
  static const auto* const codecs = new absl::StatusOr<const ImageCodecs*>(LoadCodecs());
  return *codecs;
}

}  // namespace

absl::StatusOr<AnyImage> DecodeImage(absl::string_view bytes) {
  if (FormatOf(bytes) == ImageFormat::kTiff) return DecodeTiff(bytes);
  if (FormatOf(bytes) == ImageFormat::kWebp) return DecodeWebp(bytes);
  ASSIGN_OR_RETURN(const ImageCodecs* const codecs, Codecs());
  ASSIGN_OR_RETURN(std::string valid, ValidateImage(bytes));
  return CallOpenCv([&]() -> absl::StatusOr<AnyImage> {
    const cv::Mat bgr = codecs->decode_as_bgr(cv::Mat(1, valid.size(), CV_8U, valid.data()));
    if (bgr.empty()) return Refusal("OpenCV cannot decode the image");
    return bgr.depth() == CV_16U ? FromBgr<uint16_t>(bgr) : FromBgr<uint8_t>(bgr);
  });
}

absl::StatusOr<std::string> EncodePng(const Image& image) {
  ASSIGN_OR_RETURN(const ImageCodecs* const codecs, Codecs());
  return CallOpenCv([&]() -> absl::StatusOr<std::string> {
    cv::Mat bgr;
    cv::cvtColor(ViewOf(image), bgr, cv::COLOR_RGB2BGR);
    std::vector<uint8_t> png;
    if (!codecs->encode_as_png(bgr, png)) {
      return absl::InternalError("OpenCV cannot encode a PNG image");
    }
    return std::string(png.begin(), png.end());
  });
}

template <typename Level>
absl::StatusOr<BasicImage<Level>> Resize(BasicImage<Level> image, ImageSize size) {
  if (size == image.size) return image;
  return CallOpenCv([&]() -> absl::StatusOr<BasicImage<Level>> {
    BasicImage<Level> resized(size);
    cv::resize(ViewOf(image), ViewOf(resized), cv::Size(size.width, size.height), 0, 0,
               cv::INTER_LINEAR_EXACT);
    return resized;
  });
}

template <typename Level>
BasicImage<Level> AverageTo(const BasicImage<Level>& image, ImageSize size) {
  // In units of 1 / `to` of an old pixel: how much of old pixel `i` new pixel `k` covers.
  const auto overlap = [](int64_t i, int64_t k, int64_t from, int64_t to) {
    return std::min((i + 1) * to, (k + 1) * from) - std::max(i * to, k * from);
  };
  const auto [width, height] = image.size;
  BasicImage<Level> averaged(size);
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      std::array<int64_t, Image::kChannels> sums{};
      for (int64_t row = y * height / size.height; row * size.height < (y + 1) * height; ++row) {
        for (int64_t column = x * width / size.width; column * size.width < (x + 1) * width;
             ++column) {
          const int64_t area =
              overlap(row, y, height, size.height) * overlap(column, x, width, size.width);
          for (int c = 0; c < Image::kChannels; ++c) sums[c] += area * image.At(column, row)[c];
        }
      }
      for (int c = 0; c < Image::kChannels; ++c)
        averaged.At(x, y)[c] = (sums[c] + width * height / 2) / (width * height);
    }
  }
  return averaged;
}

template absl::StatusOr<Image> Resize(Image, ImageSize);
template absl::StatusOr<Image16> Resize(Image16, ImageSize);
template Image AverageTo(const Image&, ImageSize);
template Image16 AverageTo(const Image16&, ImageSize);

}  // namespace zooparity
