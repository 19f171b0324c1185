#include "core/base/checksum.h"

#include <libdeflate.h>

namespace zooparity {

// zlib's own does not use the processor's carry-less products.
uint32_t Checksum(std::span<const std::byte> bytes, uint32_t so_far) {
  return bytes.empty() ? so_far : libdeflate_crc32(so_far, bytes.data(), bytes.size());
}

}  // namespace zooparity
