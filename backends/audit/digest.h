#ifndef ZOOPARITY_BACKENDS_AUDIT_DIGEST_H_
#define ZOOPARITY_BACKENDS_AUDIT_DIGEST_H_

#include <bit>
#include <cstdint>

#include "backends/audit/recorded.h"

namespace zooparity::audit {

// A fingerprint of a tensor's values, whatever their layout: the sum of one term for each element,
// which mixes its bits with its place as XXH3 mixes them with its secret.
class Digest {
 public:
  static uint64_t Of(const Recorded& tensor) {
    Digest digest;
    Tile tile;
    tensor.ForEachPlace([&](const Place& place) {
      tensor.Load(place, tile);
      digest.Add(tile, place, tensor.shape());
    });
    return digest.value();
  }

  void Add(const Tile& tile, const Place& place, const Nchw& shape) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    const uint64_t first = place.row * shape.c + place.channel + 1, step = shape.c * kOdd;
    Update(sums_, [&](Words& sums) {
      Words keys;
      ForEachLane([&](int lane) { keys[lane] = (first + lane) * kOdd; });
      for (int row = 0; row < place.rows; ++row) {
        ForEachLane([&](int lane) {
          const uint64_t bits = std::bit_cast<uint64_t>(tile[row][lane]), mixed = bits ^ keys[lane];
          sums[lane] += bits + (mixed & 0xffffffff) * (mixed >> 32);
          keys[lane] += step;
        });
      }
    });
  }

  uint64_t value() const { return std::accumulate(sums_.begin(), sums_.end(), uint64_t{0}); }

 private:
  using Words = std::array<uint64_t, kLanes>;

  Words sums_{};
};

}  // namespace zooparity::audit

#endif  // ZOOPARITY_BACKENDS_AUDIT_DIGEST_H_
