#ifndef ZOOPARITY_CORE_BASE_SHARED_MEMORY_H_
#define ZOOPARITY_CORE_BASE_SHARED_MEMORY_H_

#include <cstddef>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "core/base/descriptor.h"

namespace zooparity {

// Zeroed memory that other processes can map. It can grow but never shrink, so no process can pull
// pages from under another. It is a memfd, since /dev/shm is tiny in a container. Its pages are
// ordinary ones, because huge pages made no measurable difference.
absl::StatusOr<Descriptor> CreateSharedMemory(const char* name, size_t bytes);

// Also takes the pages, so that a lack of memory is an error here and no signal later.
absl::Status GrowSharedMemory(int fd, size_t bytes);

// The first bytes of shared memory, mapped into this process. Copies share the mapping.
class Mapping {
 public:
  // The last is for a file of which only a part may be read.
  enum class Access { kReadOnly, kReadWrite, kReadOnDemand };

  static absl::StatusOr<Mapping> Create(int fd, size_t bytes, Access access);

  std::span<std::byte> bytes() const { return {start_.get(), size_}; }

 private:
  Mapping(std::byte* start, size_t size);

  std::shared_ptr<std::byte> start_;
  size_t size_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_SHARED_MEMORY_H_
