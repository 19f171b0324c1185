#include "backends/audit/digest.h"

#include <xxhash.h>
// It redirects the calls to code for this processor.
#if defined(__x86_64__) && __has_include(<xxh_x86dispatch.h>)
#include <xxh_x86dispatch.h>
#endif

namespace zooparity::audit {

uint64_t DigestOf(const Tile& tile, const Place& place) {
  const std::array<uint64_t, 3> parts = {XXH3_64bits(tile.data(), place.rows * sizeof(Lanes)),
                                         static_cast<uint64_t>(place.row),
                                         static_cast<uint64_t>(place.channel)};
  return XXH3_64bits(parts.data(), sizeof(parts));
}

uint64_t DigestOf(const Recorded& tensor) {
  uint64_t digest = 0;
  Tile tile;
  tensor.ForEachPlace([&](const Place& place) {
    tensor.Load(place, tile);
    digest += DigestOf(tile, place);
  });
  return digest;
}

}  // namespace zooparity::audit
