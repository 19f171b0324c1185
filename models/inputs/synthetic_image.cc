#include "models/inputs/synthetic_image.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include "models/inputs/image_operations.h"
#include "models/inputs/random_stream.h"

namespace zooparity {
namespace {

using Colour = std::array<int, Image::kChannels>;

// What all the colours of one image have in common.
struct Lighting {
  Colour average;
  int contrast;
  int saturation;
};

// A striped ellipse or rectangle.
struct Shape {
  int centre_x;
  int centre_y;
  int half_width;
  int half_height;
  bool is_round;
  Colour colour;
  int stripe_step_x;
  int stripe_step_y;
  int stripe_depth;
};

uint8_t ToLevel(int value) { return std::clamp(value, 0, 255); }

// The channels move together more than apart, as they do in photographs.
Colour DrawColourNear(Colour colour, int contrast, int saturation, RandomStream& random) {
  const int shade = random.NextBetween(-contrast, contrast);
  for (int& channel : colour) channel += shade + random.NextBetween(-saturation, saturation);
  return colour;
}

Colour DrawColour(const Lighting& lighting, RandomStream& random) {
  return DrawColourNear(lighting.average, lighting.contrast, lighting.saturation, random);
}

Lighting DrawLighting(RandomStream& random) {
  return {.average = DrawColourNear({124, 116, 104}, /*contrast=*/55, /*saturation=*/25, random),
          .contrast = random.NextBetween(40, 110),
          .saturation = random.NextBetween(5, 50)};
}

Shape DrawShape(int side, int reach, const Lighting& lighting, RandomStream& random) {
  return {.centre_x = random.NextBetween(0, side - 1),
          .centre_y = random.NextBetween(0, side - 1),
          .half_width = random.NextBetween(1, reach),
          .half_height = random.NextBetween(1, reach),
          .is_round = random.NextBetween(0, 2) > 0,
          .colour = DrawColour(lighting, random),
          .stripe_step_x = random.NextBetween(-48, 48),
          .stripe_step_y = random.NextBetween(-48, 48),
          .stripe_depth = std::max(0, random.NextBetween(-40, 60))};
}

Image PaintBackground(int side, const Lighting& lighting, RandomStream& random) {
  const int knots = random.NextBetween(2, 8);
  Image coarse({knots, knots});
  for (auto pixel = coarse.pixels.begin(); pixel != coarse.pixels.end();) {
    for (const int channel : DrawColour(lighting, random)) *pixel++ = ToLevel(channel);
  }
  return Resize(std::move(coarse), {side, side});
}

bool Covers(const Shape& shape, int64_t dx, int64_t dy) {
  const auto square = [](int64_t value) { return value * value; };
  return !shape.is_round || square(dx * shape.half_height) + square(dy * shape.half_width) <=
                                square(int64_t{shape.half_width} * shape.half_height);
}

void PaintShape(const Shape& shape, Image& image) {
  const int last = image.size.width - 1;
  const int left = std::max(0, shape.centre_x - shape.half_width);
  const int right = std::min(last, shape.centre_x + shape.half_width);
  const int top = std::max(0, shape.centre_y - shape.half_height);
  const int bottom = std::min(last, shape.centre_y + shape.half_height);
  for (int y = top; y <= bottom; ++y) {
    for (int x = left; x <= right; ++x) {
      if (!Covers(shape, x - shape.centre_x, y - shape.centre_y)) continue;
      const int phase = (x * shape.stripe_step_x + y * shape.stripe_step_y) & 255;
      const int stripe = (std::abs(phase - 128) - 64) * shape.stripe_depth / 64;
      // A little of what lies beneath shows through, so that no area is flat.
      uint8_t* pixel = image.At(x, y);
      for (int c = 0; c < Image::kChannels; ++c) {
        pixel[c] = ToLevel((3 * shape.colour[c] + pixel[c]) / 4 + stripe);
      }
    }
  }
}

void AddGrain(const RandomStream& noise, int depth, Image& image) {
  constexpr size_t kBytesInBlock = sizeof(RandomStream::Block);
  RandomStream::Block block = {};
  for (size_t i = 0; i < image.pixels.size(); ++i) {
    const size_t place = i % kBytesInBlock;
    if (place == 0) block = noise.BlockAt(i / kBytesInBlock);
    const int byte = block[place / 4] >> (place % 4 * 8) & 255;
    image.pixels[i] = ToLevel(image.pixels[i] + (byte - 128) * depth / 128);
  }
}

}  // namespace

Image PaintSyntheticImage(uint64_t seed, int64_t index, int side) {
  RandomStream random(seed, absl::StrCat("data/scene/", index));
  const Lighting lighting = DrawLighting(random);
  Image image = PaintBackground(side, lighting, random);
  const int shapes = random.NextBetween(4, 60);
  for (int i = 0; i < shapes; ++i) {
    // Ever smaller, which gives detail at every scale.
    const int reach = std::max(1, 3 * side / (6 + i));
    PaintShape(DrawShape(side, reach, lighting, random), image);
  }
  AddGrain(RandomStream(seed, absl::StrCat("data/grain/", index)), random.NextBetween(3, 12),
           image);
  return image;
}

}  // namespace zooparity
