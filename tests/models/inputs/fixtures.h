#ifndef ZOOPARITY_TESTS_MODELS_INPUTS_FIXTURES_H_
#define ZOOPARITY_TESTS_MODELS_INPUTS_FIXTURES_H_

#include <omp.h>
#include <xxhash.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "models/inputs/image.h"
#include "models/inputs/image_decoding.h"
#include "models/inputs/image_record.h"
#include "models/inputs/png.h"

namespace zooparity {

// Real files, which are not part of the repository. Tests skip where they are absent.
inline std::filesystem::path PublicData() { return "../shared/data/public"; }

// Each pixel says where it is: red is x, green is y, and blue is `blue`.
inline Image CoordinateImage(ImageSize size, uint8_t blue = 0) {
  Image image(size);
  for (int64_t y = 0; y < size.height; ++y) {
    for (int64_t x = 0; x < size.width; ++x) {
      uint8_t* pixel = image.At(x, y);
      pixel[0] = x;
      pixel[1] = y;
      pixel[2] = blue;
    }
  }
  return image;
}

inline std::string CoordinatePng(ImageSize size, uint8_t blue = 0) {
  return EncodePng(CoordinateImage(size, blue)).value();
}

// One part of a record, framed without the code under test.
inline std::string Part(uint32_t kind, const std::string& bytes) {
  const uint32_t header[] = {0xced7230a, static_cast<uint32_t>(kind << 29 | bytes.size())};
  return std::string(reinterpret_cast<const char*>(header), sizeof(header)) + bytes +
         std::string(-bytes.size() % 4, '\0');
}

inline std::string WholeRecord(const std::vector<float>& labels, const std::string& image) {
  return Part(0, SerializeImageRecord({.labels = labels, .image = image}));
}

inline uint64_t Digest(const std::vector<float>& values) {
  return XXH64(values.data(), values.size() * sizeof(float), 0);
}

template <typename Work>
auto WithThreads(int threads, const Work& work) {
  const int before = omp_get_max_threads();
  omp_set_num_threads(threads);
  auto result = work();
  omp_set_num_threads(before);
  return result;
}

}  // namespace zooparity

#endif  // ZOOPARITY_TESTS_MODELS_INPUTS_FIXTURES_H_
