#include "models/inputs/image_decoding.h"

// jpeglib.h needs FILE to be declared first.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <png.h>
#include <zlib.h>

#include <cstdlib>
#include <map>

#include "core/base/file.h"
#include "tests/models/inputs/fixtures.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using ::testing::ElementsAre;
using std::string_literals::operator""s;  // NOLINT(misc-unused-using-decls)

std::string EncodeJpeg(std::vector<uint8_t> samples, ImageSize size, J_COLOR_SPACE space,
                       bool is_progressive = false) {
  jpeg_error_mgr errors = {};
  jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  unsigned char* buffer = nullptr;
  unsigned long length = 0;
  jpeg_mem_dest(&jpeg, &buffer, &length);
  jpeg.image_width = size.width;
  jpeg.image_height = size.height;
  jpeg.input_components = samples.size() / (size.width * size.height);
  jpeg.in_color_space = space;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  if (is_progressive) jpeg_simple_progression(&jpeg);
  jpeg_start_compress(&jpeg, TRUE);
  for (int64_t y = 0; y < size.height; ++y) {
    uint8_t* row = &samples[y * size.width * jpeg.input_components];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::string bytes(reinterpret_cast<char*>(buffer), length);
  std::free(buffer);
  return bytes;
}

std::string CoordinateJpeg(bool is_progressive = false) {
  return EncodeJpeg(CoordinateImage({96, 64}, 200).pixels, {96, 64}, JCS_RGB, is_progressive);
}

std::string OnePixelPng(uint32_t format, const void* pixel, const void* palette = nullptr) {
  png_image png = {.version = PNG_IMAGE_VERSION,
                   .width = 1,
                   .height = 1,
                   .format = format,
                   .colormap_entries = palette != nullptr ? 2u : 0u};
  std::string bytes(1000, '\0');
  size_t size = bytes.size();
  png_image_write_to_memory(&png, bytes.data(), &size, 0, pixel, 0, palette);
  return bytes.substr(0, size);
}

std::string BigEndian(uint32_t value) {
  std::string bytes;
  for (const int shift : {24, 16, 8, 0}) bytes += static_cast<char>(value >> shift);
  return bytes;
}

std::string PngChunk(const std::string& name, const std::string& data) {
  const std::string body = name + data;
  return BigEndian(data.size()) + body +
         BigEndian(crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

constexpr size_t kPngHeaderEnd = 33;

// An 8-bit gray PNG that claims `size`, whatever is in `rows`.
std::string GrayPng(ImageSize size, const std::string& rows, bool is_interlaced = false) {
  std::string data(100, '\0');
  uLongf length = data.size();
  compress(reinterpret_cast<Bytef*>(data.data()), &length,
           reinterpret_cast<const Bytef*>(rows.data()), rows.size());
  return "\x89PNG\r\n\x1a\n" +
         PngChunk("IHDR", BigEndian(size.width) + BigEndian(size.height) + "\x08\0\0\0"s +
                              static_cast<char>(is_interlaced)) +
         PngChunk("IDAT", data.substr(0, length)) + PngChunk("IEND", "");
}

std::string BigEndianExif(int orientation) {
  return "MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01"s + BigEndian(orientation << 16);
}

Image Decoded(const std::string& bytes) { return std::get<Image>(DecodeImage(bytes).value()); }

std::vector<uint8_t> PixelsOf(const std::string& bytes) { return Decoded(bytes).pixels; }

TEST(ImageDecodingTest, ReadsEachKindOfPngAsRgb) {
  EXPECT_EQ(PixelsOf(CoordinatePng({5, 3}, 9)), CoordinateImage({5, 3}, 9).pixels);
  const uint8_t bytes[] = {1, 20, 30, 0, 50, 60};
  EXPECT_THAT(PixelsOf(OnePixelPng(PNG_FORMAT_GRAY, bytes)), ElementsAre(1, 1, 1));
  EXPECT_THAT(PixelsOf(OnePixelPng(PNG_FORMAT_GA, bytes)), ElementsAre(1, 1, 1));
  EXPECT_THAT(PixelsOf(OnePixelPng(PNG_FORMAT_RGBA, bytes)), ElementsAre(1, 20, 30));
  EXPECT_THAT(PixelsOf(OnePixelPng(PNG_FORMAT_RGB_COLORMAP, bytes, bytes)), ElementsAre(0, 50, 60));
  EXPECT_THAT(PixelsOf(GrayPng({2, 1}, "\0\x05\0\x06"s, /*is_interlaced=*/true)),
              ElementsAre(5, 5, 5, 6, 6, 6));
  const uint16_t words[] = {0x1234, 0x8000, 0xffff};
  const auto words_of = [&](uint32_t format) {
    return std::get<Image16>(DecodeImage(OnePixelPng(format, words)).value()).pixels;
  };
  EXPECT_THAT(words_of(PNG_FORMAT_LINEAR_RGB), ElementsAre(0x1234, 0x8000, 0xffff));
  EXPECT_THAT(words_of(PNG_FORMAT_LINEAR_Y), ElementsAre(0x1234, 0x1234, 0x1234));
}

TEST(ImageDecodingTest, ReadsEachKindOfJpegAsRgb) {
  const Image original = CoordinateImage({96, 64}, 200);
  for (const bool is_progressive : {false, true}) {
    const std::vector<uint8_t> pixels = PixelsOf(CoordinateJpeg(is_progressive));
    ASSERT_EQ(pixels.size(), original.pixels.size());
    for (size_t i = 0; i < pixels.size(); ++i) ASSERT_NEAR(pixels[i], original.pixels[i], 3);
  }
  EXPECT_THAT(PixelsOf(EncodeJpeg({77}, {1, 1}, JCS_GRAYSCALE)), ElementsAre(77, 77, 77));
  EXPECT_THAT(PixelsOf(EncodeJpeg({255, 100, 0, 51}, {1, 1}, JCS_CMYK)), ElementsAre(51, 21, 1));
}

TEST(ImageDecodingTest, TurnsEachOrientationUpright) {
  // Where the first two pixels of the upright image lie in a stored one of 3x2: x, y, x, y.
  const int expected[][4] = {{0, 0, 1, 0}, {2, 0, 1, 0}, {2, 1, 1, 1}, {0, 1, 1, 1},
                             {0, 0, 0, 1}, {0, 1, 0, 0}, {2, 1, 2, 0}, {2, 0, 2, 1}};
  for (int tag = 1; tag <= 8; ++tag) {
    const std::string png =
        CoordinatePng({3, 2}).insert(kPngHeaderEnd, PngChunk("eXIf", BigEndianExif(tag)));
    const Image image = Decoded(png);
    EXPECT_EQ(image.size.width, tag <= 4 ? 3 : 2);
    const int found[] = {image.pixels[0], image.pixels[1], image.pixels[3], image.pixels[4]};
    EXPECT_THAT(found, testing::ElementsAreArray(expected[tag - 1])) << "orientation " << tag;
  }
}

TEST(ImageDecodingTest, ReadsExifInBothByteOrders) {
  const std::string little = "II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0"s;
  for (const std::string& tiff : {BigEndianExif(6), little}) {
    const std::string jpeg = CoordinateJpeg().insert(2, "\xff\xe1\0\x1e"s + "Exif\0\0"s + tiff);
    const Image image = Decoded(jpeg);
    EXPECT_EQ(image.size, (ImageSize{64, 96}));
    EXPECT_NEAR(image.At(0, 0)[1], 63, 3);
  }
}

TEST(ImageDecodingTest, TakesDamagedExifToMeanUpright) {
  const std::string exif = "\xff\xe1\0\x14"s + "Exif\0\0"s + BigEndianExif(6).substr(0, 12);
  EXPECT_EQ(PixelsOf(CoordinateJpeg().insert(2, exif)), PixelsOf(CoordinateJpeg()));
}

TEST(ImageDecodingTest, AcceptsAnUnknownJfifVersion) {
  std::string jpeg = CoordinateJpeg();
  jpeg[jpeg.find("JFIF") + 5] = 3;
  EXPECT_EQ(PixelsOf(jpeg), PixelsOf(CoordinateJpeg()));
}

TEST(ImageDecodingTest, AcceptsStrayBytesAndFaultyMetadataSilently) {
  const std::string jpeg = CoordinateJpeg();
  const std::string png = CoordinatePng({4, 4});
  testing::internal::CaptureStderr();
  EXPECT_EQ(PixelsOf(jpeg + "trailer"), PixelsOf(jpeg));
  EXPECT_EQ(PixelsOf(std::string(jpeg).insert(jpeg.find("\xff\xdb"), "stray")), PixelsOf(jpeg));
  for (const std::string& sound : {jpeg, CoordinateJpeg(/*is_progressive=*/true)}) {
    const std::string stray = std::string(30, 'x') + "\xff\0"s;
    EXPECT_EQ(PixelsOf(std::string(sound).insert(sound.size() - 2, stray)), PixelsOf(sound));
  }
  EXPECT_EQ(PixelsOf(std::string(png).insert(kPngHeaderEnd, PngChunk("iCCP", "no profile"))),
            PixelsOf(png));
  EXPECT_EQ(PixelsOf(png + "trailer"), PixelsOf(png));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(ImageDecodingTest, RefusesEveryTruncationWithoutDecoding) {
  for (const std::string& bytes : {CoordinateJpeg(), CoordinateJpeg(true), CoordinatePng({8, 8})}) {
    for (size_t length = 8; length < bytes.size(); ++length) {
      ASSERT_THAT(InspectImage(bytes.substr(0, length)), IsRefusedWith("truncated")) << length;
    }
  }
}

TEST(ImageDecodingTest, RefusesDamageSilently) {
  const std::string jpeg = CoordinateJpeg();
  std::string png = CoordinatePng({8, 8});
  png[png.size() / 2] ^= 1;
  testing::internal::CaptureStderr();
  EXPECT_THAT(DecodeImage(jpeg.substr(0, jpeg.size() - 300) + "\xff\xd9"),
              IsRefusedWith("JPEG image is damaged"));
  EXPECT_THAT(DecodeImage(png), IsRefusedWith("PNG image is damaged"));
  EXPECT_THAT(DecodeImage(GrayPng({1, 2}, "\0\x05"s)), IsRefusedWith("PNG image is damaged"));
  EXPECT_THAT(DecodeImage("P5 1 1 255 x"), IsRefusedWith("not a JPEG, PNG"));
  EXPECT_THAT(DecodeImage("GIF89a"), IsRefusedWith("not a JPEG, PNG"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(ImageDecodingTest, RefusesAHugeImageFromItsHeader) {
  std::string jpeg = CoordinateJpeg();
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_THAT(DecodeImage(jpeg), IsRefusedWith("60000x60000 pixels is over the limit"));
  EXPECT_THAT(DecodeImage(GrayPng({60000, 60000}, "")), IsRefusedWith("is over the limit"));
}

TEST(ImageDecodingTest, DecodesRealPhotographsAsPillowDoes) {
  const std::filesystem::path folder = PublicData() / "photos/codec_variants";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  const auto decode = [&](const std::string& name) {
    const File file = File::Open(folder / name).value();
    return DecodeImage(file.Read(0, file.size()).value());
  };
  // The CRC-32 of Pillow's exif_transpose(image).convert("RGB").
  const std::map<std::string, uint32_t> checksums = {
      {"410.jpg", 0x34cd8996},
      {"411-non-multiple-4-width.jpg", 0xd0038085},
      {"420-odd-both.jpg", 0xc1933471},
      {"422-odd-width.jpg", 0x2eb9a0b3},
      {"440.jpg", 0x788979a8},
      {"444.jpg", 0xb3c5d8d9},
      {"horse.png", 0x63cf8694},
      {"padlock_exif_rotate_90.jpg", 0xe41fab8b},
      {"pil_sample_cmyk.jpg", 0x289fe8a2},  // OpenCV's own, within 2 levels of Pillow's.
      {"png_named.jpeg", 0x16ea3668},
  };
  for (const auto& [name, checksum] : checksums) {
    const Image image = std::get<Image>(decode(name).value());
    EXPECT_EQ(crc32(0, image.pixels.data(), image.pixels.size()), checksum) << name;
  }
  EXPECT_THAT(decode("lossless_gray_8bit.jpg"), IsRefusedWith("lossless"));
}

}  // namespace
}  // namespace zooparity
