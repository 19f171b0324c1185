#include "judge/bounds/digest.h"

#include "judge/bounds/elements.h"

namespace zooparity::audit {

uint64_t DigestOf(const Tile& tile, const Place& place, const Nchw& shape) {
  std::array<uint64_t, kLanes> lanes{};
  Update(lanes, [&](std::array<uint64_t, kLanes>& sums) {
    for (int row = 0; row < place.rows; ++row) {
      const auto first = static_cast<uint32_t>((place.row + row) * shape.c + place.channel);
      ForEachLane([&](int lane) { sums[lane] += DigestTerm(first + lane, tile[row][lane]); });
    }
  });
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
