// The seeds of stored runs stand for OpenCV 4.6's pixels, so ours must have the same bits.

// jpeglib.h needs FILE to be declared first.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <opencv2/imgcodecs.hpp>
#include <opencv2/imgproc.hpp>
#include <png.h>

#include <random>

#include "core/base/file.h"
#include "models/inputs/image_format.h"
#include "models/inputs/image_operations.h"
#include "tests/models/inputs/fixtures.h"

namespace zooparity {
namespace {

using std::string_literals::operator""s;  // NOLINT(misc-unused-using-decls)

template <typename Level>
cv::Mat ViewOf(BasicImage<Level>& image) {
  return {cv::Size(image.size.width, image.size.height), sizeof(Level) == 1 ? CV_8UC3 : CV_16UC3,
          image.pixels.data()};
}

bool AreEqual(const cv::Mat& a, const cv::Mat& b) {
  return a.size() == b.size() && a.type() == b.type() && cv::norm(a, b, cv::NORM_INF) == 0;
}

std::string Number(int64_t value, int bytes, bool is_little_endian = true) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> 8 * i);
  if (!is_little_endian) std::ranges::reverse(text);
  return text;
}

class OpenCvTest : public testing::Test {
 protected:
  int Between(int least, int most) { return least + random_() % (most - least + 1); }

  template <typename Value>
  Value OneOf(std::initializer_list<Value> values) {
    return values.begin()[Between(0, values.size() - 1)];
  }

  std::string Noise(int64_t length) {
    std::string bytes(length, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random_());
    return bytes;
  }

  // We may read more than OpenCV does, but never less.
  testing::AssertionResult DecodesAlike(std::string bytes) {
    cv::Mat theirs = cv::imdecode(cv::Mat(1, bytes.size(), CV_8U, bytes.data()),
                                  cv::IMREAD_COLOR | cv::IMREAD_ANYDEPTH);
    absl::StatusOr<AnyImage> ours = DecodeImage(bytes);
    if (theirs.empty()) return testing::AssertionSuccess();
    ++compared_;
    if (!ours.ok()) return testing::AssertionFailure() << ours.status();
    cv::cvtColor(theirs, theirs, cv::COLOR_BGR2RGB);
    return testing::AssertionResult(
        AreEqual(theirs, std::visit([](auto& image) { return ViewOf(image); }, *ours)));
  }

  // Some of its entries point beyond its end, and some of it may be missing.
  std::string Exif() {
    const bool is_little = Between(0, 1) == 1;
    const int entries = Between(1, 4);
    std::string exif =
        (is_little ? "II*\0"s : "MM\0*"s) + Number(8, 4, is_little) + Number(entries, 2, is_little);
    for (int i = 1; i <= entries; ++i) {
      const int tag = i == entries ? 0x112
                                   : OneOf({0x10e, 0x10f, 0x110, 0x112, 0x11a, 0x11b, 0x128, 0x131,
                                            0x132, 0x13e, 0x13f, 0x211, 0x214, 0x8298, 0x8769});
      exif += Number(tag, 2, is_little) + Number(3, 2, is_little) +
              Number(Between(1, 20), 4, is_little) +
              (tag == 0x112 ? Number(Between(0, 9), 2, is_little) + Noise(2)
                            : Number(Between(0, 100), 4, is_little));
    }
    exif += Noise(40);
    return Between(0, 4) == 0 ? exif.substr(0, Between(2, exif.size())) : exif;
  }

  std::string Jpeg() {
    jpeg_error_mgr errors = {};
    jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    unsigned char* buffer = nullptr;
    unsigned long length = 0;
    jpeg_mem_dest(&jpeg, &buffer, &length);
    const J_COLOR_SPACE stored = OneOf({JCS_GRAYSCALE, JCS_RGB, JCS_YCbCr, JCS_CMYK, JCS_YCCK});
    const bool has_inks = stored == JCS_CMYK || stored == JCS_YCCK;
    jpeg.image_width = Between(1, 50);
    jpeg.image_height = Between(1, 50);
    jpeg.input_components = has_inks ? 4 : 3;
    jpeg.in_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_colorspace(&jpeg, stored);
    jpeg_set_quality(&jpeg, Between(5, 100), TRUE);
    jpeg.comp_info[0].h_samp_factor = Between(1, 2);
    jpeg.comp_info[0].v_samp_factor = Between(1, 2);
    jpeg.restart_interval = OneOf({0, 0, 3});
    jpeg.arith_code = OneOf({FALSE, FALSE, TRUE});
    if (Between(0, 1) == 1) jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    for (int segments = Between(0, 2); segments > 0; --segments) {
      const std::string data = Between(0, 3) == 0 ? "XMP" : "Exif\0\0"s + Exif();
      jpeg_write_marker(&jpeg, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(data.data()),
                        data.size());
    }
    while (jpeg.next_scanline < jpeg.image_height) {
      std::string noise = Noise(int64_t{4} * jpeg.image_width);
      auto* row = reinterpret_cast<JSAMPROW>(noise.data());
      jpeg_write_scanlines(&jpeg, &row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    std::string bytes(reinterpret_cast<char*>(buffer), length);
    std::free(buffer);
    return bytes;
  }

  std::string Png() {
    std::string bytes;
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    const auto append = [](png_structp self, png_bytep data, size_t size) {
      static_cast<std::string*>(png_get_io_ptr(self))->append(reinterpret_cast<char*>(data), size);
    };
    png_set_write_fn(png, &bytes, append, [](png_structp) {});
    const int kind = OneOf({PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_PALETTE, PNG_COLOR_TYPE_RGB,
                            PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB_ALPHA});
    const bool has_palette = kind == PNG_COLOR_TYPE_PALETTE;
    const int bits =
        1 << Between(has_palette || kind == PNG_COLOR_TYPE_GRAY ? 0 : 3, has_palette ? 3 : 4);
    const int width = Between(1, 20), height = Between(1, 20);
    png_set_IHDR(png, info, width, height, bits, kind, Between(0, 1), 0, 0);
    png_set_gAMA(png, info, 0.7);
    if (has_palette) {
      const std::string colors = Noise(768);
      png_set_PLTE(png, info, reinterpret_cast<png_const_colorp>(colors.data()), 1 << bits);
      png_set_tRNS(png, info, reinterpret_cast<png_const_bytep>(colors.data()), 2, nullptr);
    }
    const auto maybe_write_exif = [&] {
      if (Between(0, 1) == 0) return;
      const std::string exif = Exif();
      png_write_chunk(png, reinterpret_cast<png_const_bytep>("eXIf"),
                      reinterpret_cast<png_const_bytep>(exif.data()), exif.size());
    };
    png_write_info(png, info);
    maybe_write_exif();
    for (int rows = height * png_set_interlace_handling(png); rows > 0; --rows)
      png_write_row(png, reinterpret_cast<png_const_bytep>(Noise(int64_t{8} * width).data()));
    maybe_write_exif();
    png_write_end(png, nullptr);
    png_destroy_write_struct(&png, &info);
    return bytes;
  }

  // Short runs, literals and escapes in any order, and then enough ends of rows.
  std::string Runs(int bits, int height) {
    std::string runs;
    for (int codes = Between(0, 20); codes > 0; --codes) {
      const int literals = Between(3, 5);
      runs +=
          OneOf({Number(Between(1, 4), 1) + Noise(1), Number(Between(1, 4), 1) + Noise(1),
                 "\0"s + Number(literals, 1) + Noise(int64_t{(literals * bits + 15) / 16} * 2),
                 "\0\0"s, "\0\0"s, "\0\2"s + Number(Between(0, 3), 1) + Number(Between(0, 1), 1)});
    }
    return runs + OneOf({"\0\1"s, ""s}) + std::string(size_t{2} * (height + 1), '\0');
  }

  std::string Bmp() {
    const int header = OneOf({12, 40, 40, 56, 108, 124}), bits = OneOf({1, 4, 8, 16, 24, 32});
    const int packing = bits == 8 ? 1 : bits == 4 ? 2 : bits % 16 == 0 ? 3 : 0;
    const int compression = header == 12 ? 0 : OneOf({0, packing, packing});
    const int width = Between(1, 12), height = Between(1, 9);
    const int colors = bits > 8 ? 0 : OneOf({0, Between(1, 1 << bits)});
    std::string info = Number(header, 4);
    if (header == 12) {
      info += Number(width, 2) + Number(height, 2) + Number(1, 2) + Number(bits, 2);
    } else {
      const std::string masks =
          OneOf({Number(0x3e0'00007c00, 8), Number(0x7e0'0000f800, 8)}) + Number(0x1f, 4);
      info += Number(width, 4) + Number(OneOf({height, -height}), 4) + Number(1, 2) +
              Number(bits, 2) + Number(compression, 4) + Noise(12) + Number(colors, 8) + masks;
      info.resize(header);
      info += masks;
    }
    info += Noise(1024);
    return "BM" + Noise(8) + Number(14 + info.size(), 4) + info +
           (compression == 1 || compression == 2 ? Runs(bits, height)
                                                 : Noise(int64_t{4} * width * height));
  }

  template <typename Level>
  testing::AssertionResult ResizesAlike(ImageSize from, ImageSize to) {
    BasicImage<Level> image(from);
    std::ranges::generate(image.pixels, [&] { return static_cast<Level>(random_()); });
    cv::Mat theirs;
    cv::resize(ViewOf(image), theirs, cv::Size(to.width, to.height), 0, 0, cv::INTER_LINEAR_EXACT);
    BasicImage<Level> ours = Resize(image, to);
    return testing::AssertionResult(AreEqual(theirs, ViewOf(ours)))
           << from.width << "x" << from.height << " to " << to.width << "x" << to.height;
  }

  int compared_ = 0;

 private:
  std::mt19937 random_{1};
};

TEST_F(OpenCvTest, DecodesEachKindOfJpegAlike) {
  for (int i = 0; i < 3000; ++i) ASSERT_TRUE(DecodesAlike(Jpeg())) << i;
  EXPECT_EQ(compared_, 3000);
}

TEST_F(OpenCvTest, DecodesEachKindOfPngAlike) {
  for (int i = 0; i < 3000; ++i) ASSERT_TRUE(DecodesAlike(Png())) << i;
  EXPECT_EQ(compared_, 3000);
}

// Random runs often overrun their row, and OpenCV refuses those.
TEST_F(OpenCvTest, DecodesEachKindOfBmpAlike) {
  for (int i = 0; i < 20000; ++i) ASSERT_TRUE(DecodesAlike(Bmp())) << i;
  EXPECT_GT(compared_, 15000);
}

TEST_F(OpenCvTest, DecodesRealPhotographsAlike) {
  const std::filesystem::path folder = PublicData() / "photos";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    const File file = File::Open(entry.path()).value();
    const std::string bytes = file.Read(0, file.size()).value();
    if (FormatOf(bytes) != ImageFormat::kJpeg && FormatOf(bytes) != ImageFormat::kPng) continue;
    EXPECT_TRUE(DecodesAlike(bytes)) << entry.path();
  }
  EXPECT_GT(compared_, 30);
}

TEST_F(OpenCvTest, ResizesAlike) {
  std::vector<std::pair<ImageSize, ImageSize>> cases = {
      {{512, 512}, {256, 256}}, {{500, 375}, {341, 256}}, {{4032, 302}, {341, 25}}};
  // The weights of 256 and 512 pixels fall on ties.
  for (int from = 1; from <= 700; ++from) {
    for (const int to : {256, 512, 768, Between(1, 700)}) cases.push_back({{from, 2}, {to, 3}});
  }
  for (int i = 0; i < 3000; ++i)
    cases.push_back({{Between(1, 40), Between(1, 40)}, {Between(1, 40), Between(1, 40)}});
  for (const auto& [from, to] : cases) {
    ASSERT_TRUE(ResizesAlike<uint8_t>(from, to));
    ASSERT_TRUE(ResizesAlike<uint16_t>(from, to));
  }
}

}  // namespace
}  // namespace zooparity
