#include "models/inputs/tiff.h"

#include <tiffio.h>

#include <array>
#include <functional>

#include "tests/models/inputs/fixtures.h"
#include "tests/support/scratch_folder.h"
#include "tests/support/status_matchers.h"

namespace zooparity {
namespace {

using ::testing::ElementsAre;

struct Page {
  ImageSize size = {1, 1};
  int bits = 8;
  int samples = 1;
  int photometric = PHOTOMETRIC_MINISBLACK;
  int orientation = ORIENTATION_TOPLEFT;
  int format = SAMPLEFORMAT_UINT;
  int planes = PLANARCONFIG_CONTIG;
  int subfile = 0;
};

// `write` adds the samples.
void AddPage(TIFF* tiff, const Page& page, const std::function<void(TIFF*)>& write) {
  for (const auto& [tag, value] : {std::pair<int, int>(TIFFTAG_IMAGEWIDTH, page.size.width),
                                   {TIFFTAG_IMAGELENGTH, page.size.height},
                                   {TIFFTAG_BITSPERSAMPLE, page.bits},
                                   {TIFFTAG_SAMPLESPERPIXEL, page.samples},
                                   {TIFFTAG_PHOTOMETRIC, page.photometric},
                                   {TIFFTAG_ORIENTATION, page.orientation},
                                   {TIFFTAG_SAMPLEFORMAT, page.format},
                                   {TIFFTAG_PLANARCONFIG, page.planes},
                                   {TIFFTAG_SUBFILETYPE, page.subfile},
                                   {TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE}}) {
    TIFFSetField(tiff, tag, value);
  }
  write(tiff);
  TIFFWriteDirectory(tiff);
}

std::string Written(const std::vector<Page>& pages, const std::function<void(TIFF*)>& write,
                    const char* mode = "w") {
  const ScratchFolder folder;
  TIFF* const tiff = TIFFOpen((folder / "image.tif").c_str(), mode);
  for (const Page& page : pages) AddPage(tiff, page, write);
  TIFFClose(tiff);
  return folder.Read("image.tif");
}

template <typename Sample = uint8_t>
std::function<void(TIFF*)> OneStrip(std::vector<Sample> samples) {
  return [=](TIFF* tiff) mutable {
    TIFFWriteEncodedStrip(tiff, 0, samples.data(), samples.size() * sizeof(Sample));
  };
}

template <typename Kind = Image>
auto PixelsOf(const std::string& bytes) {
  return std::get<Kind>(DecodeImage(bytes).value()).pixels;
}

TEST(TiffTest, ReadsEachKindAsRgb) {
  EXPECT_THAT(PixelsOf(Written({{}}, OneStrip({7}))), ElementsAre(7, 7, 7));
  EXPECT_THAT(PixelsOf(Written({{.photometric = PHOTOMETRIC_MINISWHITE}}, OneStrip({7}))),
              ElementsAre(248, 248, 248));
  EXPECT_THAT(
      PixelsOf(Written({{.samples = 4, .photometric = PHOTOMETRIC_RGB}}, OneStrip({1, 2, 3, 0}))),
      ElementsAre(1, 2, 3));
  EXPECT_THAT(PixelsOf(Written({{.size = {2, 1}, .bits = 1}}, OneStrip({0x40}))),
              ElementsAre(0, 0, 0, 255, 255, 255));
  EXPECT_THAT(PixelsOf(Written({{.samples = 4, .photometric = PHOTOMETRIC_SEPARATED}},
                               OneStrip({255, 55, 0, 0}))),
              ElementsAre(0, 200, 255));
}

TEST(TiffTest, KeepsSixteenBitsInEitherByteOrder) {
  for (const char* mode : {"wl", "wb", "w8"}) {
    const Page page = {.bits = 16, .samples = 3, .photometric = PHOTOMETRIC_RGB};
    EXPECT_THAT(PixelsOf<Image16>(Written({page}, OneStrip<uint16_t>({1, 255, 0xfedc}), mode)),
                ElementsAre(1, 255, 0xfedc));
  }
}

TEST(TiffTest, StretchesTheTwelveBitsThatAFileDeclares) {
  EXPECT_THAT(
      PixelsOf<Image16>(Written({{.size = {2, 1}, .bits = 12}}, OneStrip({0x00, 0x1f, 0xff}))),
      ElementsAre(16, 16, 16, 65535, 65535, 65535));
}

TEST(TiffTest, PutsTilesAndPlanesInTheirPlaces) {
  const Page page = {.size = {20, 18},
                     .bits = 16,
                     .samples = 3,
                     .photometric = PHOTOMETRIC_RGB,
                     .planes = PLANARCONFIG_SEPARATE};
  const auto level = [](int x, int y, int plane) { return 10000 * plane + 100 * y + x; };
  const std::string bytes = Written({page}, [&](TIFF* tiff) {
    TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16);
    TIFFSetField(tiff, TIFFTAG_TILELENGTH, 16);
    for (int tile = 0; tile < 12; ++tile) {
      const int left = tile % 2 * 16, top = tile / 2 % 2 * 16, plane = tile / 4;
      std::array<uint16_t, 256> samples{};
      for (int i = 0; i < 256; ++i) samples[i] = level(left + i % 16, top + i / 16, plane);
      TIFFWriteTile(tiff, samples.data(), left, top, 0, plane);
    }
  });
  const std::vector<uint16_t> pixels = PixelsOf<Image16>(bytes);
  ASSERT_EQ(pixels.size(), 20 * 18 * 3);
  for (int i = 0; i < 20 * 18 * 3; ++i) ASSERT_EQ(pixels[i], level(i / 3 % 20, i / 60, i % 3));
}

TEST(TiffTest, TurnsEachOrientationUpright) {
  // The first two pixels of the upright image, of a stored one whose rows are 0 1 2 and 3 4 5.
  const int expected[][2] = {{0, 1}, {2, 1}, {5, 4}, {3, 4}, {0, 3}, {3, 0}, {5, 2}, {2, 5}};
  for (int tag = 1; tag <= 8; ++tag) {
    const auto [first, second] = expected[tag - 1];
    const std::vector<uint8_t> plain =
        PixelsOf(Written({{.size = {3, 2}, .orientation = tag}}, OneStrip({0, 1, 2, 3, 4, 5})));
    EXPECT_THAT((std::array{plain[0], plain[3]}), ElementsAre(first, second)) << tag;
    const std::vector<uint8_t> converted = PixelsOf(Written(
        {{.size = {3, 2}, .bits = 4, .orientation = tag}}, OneStrip({0x01, 0x20, 0x34, 0x50})));
    EXPECT_THAT((std::array{converted[0], converted[3]}), ElementsAre(17 * first, 17 * second))
        << tag;
  }
}

TEST(TiffTest, CountsPagesButNoThumbnails) {
  EXPECT_EQ(CountTiffPages(Written({{}, {.subfile = FILETYPE_REDUCEDIMAGE}, {}}, OneStrip({7}))),
            2);
}

TEST(TiffTest, RefusesWhatItCannotTakeSilently) {
  const std::string floats =
      Written({{.bits = 32, .format = SAMPLEFORMAT_IEEEFP}}, OneStrip<float>({1}));
  const std::string bands = Written({{.samples = 5}}, OneStrip({1, 2, 3, 4, 5}));
  const std::string huge = Written({{.size = {60000, 60000}}}, OneStrip({7}));
  std::string sound = Written({{.size = {3, 2}}}, OneStrip({0, 1, 2, 3, 4, 5}));
  testing::internal::CaptureStderr();
  EXPECT_THAT(DecodeImage(floats), IsRefusedWith("has no known range"));
  EXPECT_THAT(DecodeImage(bands), IsRefusedWith("5 channels"));
  EXPECT_THAT(DecodeImage(huge), IsRefusedWith("is over the limit"));
  EXPECT_THAT(InspectImage(sound.substr(0, sound.size() / 2)), IsRefusedWith("truncated"));
  sound[8] ^= 0x55;
  EXPECT_THAT(DecodeImage(sound), IsRefusedWith("damaged"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

}  // namespace
}  // namespace zooparity
