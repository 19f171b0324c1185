#ifndef ZOOPARITY_JUDGE_BOUNDS_DIGEST_H_
#define ZOOPARITY_JUDGE_BOUNDS_DIGEST_H_

#include <cstdint>

#include "judge/bounds/recorded.h"

namespace zooparity::audit {

// A fingerprint of a tensor's values, whatever their layout, is the sum of those of its tiles.
uint64_t DigestOf(const Tile& tile, const Place& place, const Nchw& shape);
uint64_t DigestOf(const Recorded& tensor);

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_DIGEST_H_
