#include "models/inputs/random_stream.h"

#include <xxhash.h>

#include <algorithm>

namespace zooparity {

RandomStream::RandomStream(uint64_t seed, const std::string& name)
    : seed_(seed), name_hash_(XXH64(name.data(), name.size(), /*seed=*/0)) {}

int64_t RandomStream::BelowAt(uint64_t index, int64_t bound) const {
  const Block block = BlockAt(index);
  // The remainder's bias is bound / 2^64.
  return (uint64_t{block[1]} << 32 | block[0]) % static_cast<uint64_t>(bound);
}

int RandomStream::NextBetween(int low, int high) {
  return low + BelowAt(next_index_++, high - low + 1);
}

// The swap-or-not shuffle (Hoang, Morris and Rogaway). Each round pairs the positions off round a
// pivot, and tosses one coin for each pair.
int64_t RandomStream::Permute(int64_t position, int64_t count) const {
  constexpr uint64_t kRounds = 64;
  for (uint64_t round = 0; round < kRounds; ++round) {
    const uint64_t pivot_index = round * (count + 1);
    const int64_t partner = (BelowAt(pivot_index, count) + count - position) % count;
    if (BelowAt(pivot_index + 1 + std::max(position, partner), 2) == 1) position = partner;
  }
  return position;
}

}  // namespace zooparity
