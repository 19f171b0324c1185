#include "models/inputs/random.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>

#include "models/inputs/random_stream.h"

// libm's log, sin and cos round differently from one version and CPU to the next. The series here
// use only +, -, *, / and sqrt, whose results IEEE 754 fixes.

namespace zooparity {
namespace {

// Values are made a tile at a time, which lets the compiler vectorise the arithmetic.
constexpr size_t kTileSize = 256;
using BitsTile = std::array<uint32_t, kTileSize>;
using ValueTile = std::array<float, kTileSize>;

// c0 + c1 x + c2 x^2 + ...
template <typename... Rest>
float Polynomial(float x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return first + x * Polynomial(x, rest...);
  }
}

// For a positive, normal x.
inline float Log(float x) {
  // Split x into m 2^e with m in [sqrt(1/2), sqrt(2)), where the series converges quickly.
  constexpr int kFractionBits = 23;
  constexpr auto kSqrtHalf = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2);
  const auto bits = std::bit_cast<int32_t>(x);
  const int32_t e = (bits - kSqrtHalf) >> kFractionBits;
  const auto m = std::bit_cast<float>(bits - (e << kFractionBits));
  const float s = (m - 1) / (m + 1);
  return static_cast<float>(e) * std::numbers::ln2_v<float> +
         2 * s * Polynomial(s * s, 1.0f, 1.0f / 3, 1.0f / 5, 1.0f / 7, 1.0f / 9);
}

// Taylor series, good to float's precision for |x| <= pi/2.
inline float Sin(float x) {
  return x * Polynomial(x * x, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880,
                        -1.0f / 39916800);
}

inline float Cos(float x) {
  return Polynomial(x * x, 1.0f, -1.0f / 2, 1.0f / 24, -1.0f / 720, 1.0f / 40320, -1.0f / 3628800,
                    1.0f / 479001600);
}

// In [-1, 1], and never 0.
float SignedUnit(uint32_t bits) {
  return static_cast<float>(static_cast<int32_t>(bits | 1)) * 0x1p-31f;
}

ValueTile ToUniform(const BitsTile& bits) {
  ValueTile values;
  for (size_t i = 0; i < kTileSize; ++i) values[i] = SignedUnit(bits[i]);
  return values;
}

// Box-Muller. The angle covers half of the circle, and the radius's sign chooses the half.
ValueTile ToNormal(const BitsTile& bits) {
  ValueTile values;
#pragma omp simd
  for (size_t i = 0; i < kTileSize; i += 2) {
    const float unit = SignedUnit(bits[i]);
    const float radius = std::copysign(std::sqrt(-2 * Log(std::abs(unit))), unit);
    const float angle = SignedUnit(bits[i + 1]) * (std::numbers::pi_v<float> / 2);
    values[i] = radius * Cos(angle);
    values[i + 1] = radius * Sin(angle);
  }
  return values;
}

BitsTile DrawBits(const RandomStream& stream, size_t first_value) {
  constexpr size_t kBlockSize = std::tuple_size_v<RandomStream::Block>;
  BitsTile bits;
  for (size_t i = 0; i < kTileSize; i += kBlockSize) {
    const RandomStream::Block block = stream.BlockAt((first_value + i) / kBlockSize);
    std::copy(block.begin(), block.end(), &bits[i]);
  }
  return bits;
}

void Fill(const RandomStream& stream, ValueTile (*distribution)(const BitsTile&), float scale,
          std::span<float> values) {
  constexpr size_t kWorthThreads = 1 << 16;
#pragma omp parallel for if (values.size() >= kWorthThreads)
  for (size_t start = 0; start < values.size(); start += kTileSize) {
    ValueTile tile = distribution(DrawBits(stream, start));
    for (float& value : tile) value *= scale;
    std::copy_n(tile.begin(), std::min(kTileSize, values.size() - start), &values[start]);
  }
}

}  // namespace

void FillUniform(uint64_t seed, const std::string& name, double limit, std::span<float> values) {
  const auto nearest = static_cast<float>(limit);
  const float within_limit = nearest > limit ? std::nextafter(nearest, 0.0f) : nearest;
  Fill(RandomStream(seed, name), ToUniform, within_limit, values);
}

void FillNormal(uint64_t seed, const std::string& name, double deviation, std::span<float> values) {
  Fill(RandomStream(seed, name), ToNormal, static_cast<float>(deviation), values);
}

void FillMask(uint64_t seed, const std::string& name, double dropped, std::span<float> values) {
  FillUniform(seed, name, 1, values);
  const auto kept = static_cast<float>(1 / (1 - dropped));
  for (float& value : values) value = value < 2 * dropped - 1 ? 0 : kept;
}

void FillIndices(uint64_t seed, const std::string& name, int64_t count, std::span<float> values) {
  const RandomStream random(seed, name);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(random.BelowAt(i, count));
}

void FillPaddingMask(uint64_t seed, const std::string& name, int64_t length,
                     std::span<float> values) {
  const RandomStream random(seed, name);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const auto padding = static_cast<int64_t>(random.BelowAt(i / length, length / 2 + 1));
    values[i] = i % length < length - padding ? 1 : 0;
  }
}

}  // namespace zooparity
