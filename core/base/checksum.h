#ifndef ZOOPARITY_CORE_BASE_CHECKSUM_H_
#define ZOOPARITY_CORE_BASE_CHECKSUM_H_

#include <cstddef>
#include <cstdint>
#include <span>

namespace zooparity {

// CRC-32, as zlib computes it.
uint32_t Checksum(std::span<const std::byte> bytes, uint32_t so_far = 0);

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_CHECKSUM_H_
