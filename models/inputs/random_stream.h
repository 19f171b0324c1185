#ifndef ZOOPARITY_MODELS_INPUTS_RANDOM_STREAM_H_
#define ZOOPARITY_MODELS_INPUTS_RANDOM_STREAM_H_

#include <Random123/philox.h>

#include <array>
#include <cstdint>
#include <string>

namespace zooparity {

// The random bits named by (seed, name): Philox4x32-10, keyed by the seed, with the block's index
// and a hash of the name as its counter. Integer arithmetic only, so the same on every host.
class RandomStream {
 public:
  using Block = std::array<uint32_t, 4>;

  RandomStream(uint64_t seed, const std::string& name);

  Block BlockAt(uint64_t index) const {
    const r123::Philox4x32::ctr_type bits =
        r123::Philox4x32()({{Low(index), High(index), Low(name_hash_), High(name_hash_)}},
                           {{Low(seed_), High(seed_)}});
    return {bits[0], bits[1], bits[2], bits[3]};
  }

  // A number in [0, bound), made from the block at `index`.
  int64_t BelowAt(uint64_t index, int64_t bound) const;

  // A number in [low, high]. Successive calls use the blocks 0, 1, 2 and so on.
  int NextBetween(int low, int high);

  // Where `position` goes in this stream's permutation of [0, count). Takes no memory.
  int64_t Permute(int64_t position, int64_t count) const;

 private:
  static uint32_t Low(uint64_t value) { return static_cast<uint32_t>(value); }
  static uint32_t High(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

  uint64_t seed_;
  uint64_t name_hash_;
  uint64_t next_index_ = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_INPUTS_RANDOM_STREAM_H_
