#include "judge/bounds/digest.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "judge/bounds/elements.h"

namespace zooparity::audit {
namespace {

using LaneSums = std::array<uint64_t, kLanes>;

#ifdef __x86_64__
// The same as the portable loop, of which GCC makes three times the instructions: it gathers the
// high and the low halves of the numbers, although the multiplication takes them where they are.
// NOLINTBEGIN(portability-simd-intrinsics)
[[gnu::target("avx2")]] void AddTermsWithAvx2(const Tile& tile, const Place& place,
                                              int64_t channels, LaneSums& lanes) {
  constexpr int kWidth = 4;
  const auto each = [](int64_t word) { return static_cast<int>(static_cast<uint32_t>(word)); };
  const __m256i step = _mm256_set1_epi32(each(kMaskStep)),
                to_next_row = _mm256_mullo_epi32(step, _mm256_set1_epi32(each(channels))),
                factor_bits = _mm256_set1_epi32(each(kFactorBits));
  for (int first = 0; first < place.lanes; first += kWidth) {
    const __m256i index = _mm256_set1_epi32(each(place.row * channels + place.channel + first));
    __m256i mask = _mm256_mullo_epi32(
        step, _mm256_add_epi32(index, _mm256_setr_epi32(1, 1, 2, 2, 3, 3, 4, 4)));
    __m256i lows = _mm256_setzero_si256(), highs = lows;
    for (int row = 0; row < place.rows; ++row, mask = _mm256_add_epi32(mask, to_next_row)) {
      const __m256i words = _mm256_castpd_si256(_mm256_load_pd(&tile[row][first])) ^ mask,
                    factor = (mask ^ _mm256_srli_epi32(mask, kFactorShift)) | factor_bits;
      lows = _mm256_add_epi64(lows, _mm256_mul_epu32(words, factor));
      highs = _mm256_add_epi64(highs, _mm256_mul_epu32(_mm256_srli_epi64(words, 32), factor));
    }
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(&lanes[first]),
                        _mm256_add_epi64(highs, _mm256_slli_epi64(lows, 1)));
  }
}
// NOLINTEND(portability-simd-intrinsics)
#endif

void AddTerms(const Tile& tile, const Place& place, int64_t channels, LaneSums& lanes) {
#ifdef __x86_64__
  if (vector_level != VectorLevel::kBaseline) return AddTermsWithAvx2(tile, place, channels, lanes);
#endif
  Update(lanes, [&](LaneSums& sums) {
    for (int row = 0; row < place.rows; ++row) {
      const auto first = static_cast<uint32_t>((place.row + row) * channels + place.channel);
      ForEachLane([&](int lane) { sums[lane] += DigestTerm(first + lane, tile[row][lane]); });
    }
  });
}

}  // namespace

uint64_t DigestOf(const Tile& tile, const Place& place, const Nchw& shape) {
  LaneSums lanes{};
  AddTerms(tile, place, shape.c, lanes);
  return std::reduce(lanes.begin(), lanes.begin() + place.lanes);
}

uint64_t DigestOf(const Recorded& tensor) {
  uint64_t digest = 0;
  Tile tile;
  tensor.ForEachPlace([&](const Place& place) {
    tensor.Load(place, tile);
    digest += DigestOf(tile, place, tensor.shape());
  });
  return digest;
}

}  // namespace zooparity::audit
