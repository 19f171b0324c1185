#ifndef ZOOPARITY_MODELS_INPUTS_IMAGE_FORMAT_H_
#define ZOOPARITY_MODELS_INPUTS_IMAGE_FORMAT_H_

#include <filesystem>
#include <optional>

#include "absl/strings/string_view.h"

namespace zooparity {

// kOther is an image of a format that is not read, such as GIF or HEIF.
enum class ImageFormat { kJpeg, kPng, kWebp, kBmp, kTiff, kOther };

inline constexpr absl::string_view kPngSignature = "\x89PNG\r\n\x1a\n";
inline constexpr absl::string_view kFormatNames = "JPEG, PNG, WebP, BMP or TIFF";

// FormatOf needs no more of a file's start.
inline constexpr int kSignatureBytes = 132;

// Empty for what is no image at all.
std::optional<ImageFormat> FormatOf(absl::string_view bytes);

// Whether it ends as the name of an image does, of any format.
bool IsNamedAsImage(const std::filesystem::path& path);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_IMAGE_FORMAT_H_
