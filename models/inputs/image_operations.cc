#include "models/inputs/image_operations.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace zooparity {
namespace {

// The two old pixels between which a new one lies, along one axis, and the weight of the second.
struct Neighbors {
  int64_t first = 0;
  int64_t second = 0;
  uint64_t weight = 0;
};

// A weight of `one` is the whole. The order of the divisions decides how a tie rounds.
std::vector<Neighbors> NeighborsAlong(int64_t from, int64_t to, uint64_t one) {
  const double scale = 1 / (static_cast<double>(to) / from);
  std::vector<Neighbors> neighbors(to);
  for (int64_t i = 0; i < to; ++i) {
    const double place = std::clamp(scale * (i + 0.5) - 0.5, 0.0, from - 1.0);
    const auto first = static_cast<int64_t>(place);
    neighbors[i] = {first, std::min(first + 1, from - 1),
                    static_cast<uint64_t>(std::llrint((place - first) * one))};
  }
  return neighbors;
}

}  // namespace

template <typename Level>
BasicImage<Level> Resize(BasicImage<Level> image, ImageSize size) {
  if (size == image.size) return image;
  constexpr int kFractionBits = 8 * sizeof(Level);
  constexpr uint64_t kOne = uint64_t{1} << kFractionBits;
  const auto mix = [](uint64_t first, uint64_t second, uint64_t weight) {
    return first * (kOne - weight) + second * weight;
  };
  const std::vector<Neighbors> columns = NeighborsAlong(image.size.width, size.width, kOne);
  BasicImage<Level> resized(size);
  Level* next = resized.pixels.data();
  for (const Neighbors row : NeighborsAlong(image.size.height, size.height, kOne)) {
    const Level* const above = image.At(0, row.first);
    const Level* const below = image.At(0, row.second);
    for (const Neighbors column : columns) {
      for (int c = 0; c < Image::kChannels; ++c) {
        const int64_t left = column.first * Image::kChannels + c;
        const int64_t right = column.second * Image::kChannels + c;
        const uint64_t sum = mix(mix(above[left], above[right], column.weight),
                                 mix(below[left], below[right], column.weight), row.weight);
        *next++ = (sum + kOne * kOne / 2) >> 2 * kFractionBits;
      }
    }
  }
  return resized;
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

template Image Resize(Image, ImageSize);
template Image16 Resize(Image16, ImageSize);
template Image AverageTo(const Image&, ImageSize);
template Image16 AverageTo(const Image16&, ImageSize);

}  // namespace zooparity
