#ifndef ZOOPARITY_BACKENDS_PATCH_H_
#define ZOOPARITY_BACKENDS_PATCH_H_

#include <cstddef>
#include <cstdint>

namespace zooparity {

// Bytes on a device that all have one value, or should.
struct Patch {
  std::byte* memory;
  size_t bytes;
  uint8_t value;
  // Where those that have another are counted; on the device too.
  uint64_t* mismatches = nullptr;
};

}  // namespace zooparity

#endif  // ZOOPARITY_BACKENDS_PATCH_H_
