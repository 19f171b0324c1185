#ifndef ZOOPARITY_MODELS_INPUTS_LISTING_H_
#define ZOOPARITY_MODELS_INPUTS_LISTING_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace zooparity {

struct ListedImage {
  uint64_t id = 0;
  std::vector<float> labels;  // The first is a class number.
  std::filesystem::path path;
  int64_t line_number = 0;  // In the .lst, if it came from one.
};

// What there is to pack, in order.
struct Listing {
  std::vector<ListedImage> images;
  std::vector<std::string> skipped;  // "path: reason"
  // The images that lie in no class folder: how many, and the class that they get.
  int64_t loose_images = 0;
  int64_t loose_label = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_LISTING_H_
