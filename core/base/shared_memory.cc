#include "core/base/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace zooparity {
namespace {

absl::Status OutOfResources(const char* action, size_t bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot ", action, " ", bytes,
                   " bytes of shared memory: ", std::generic_category().message(errno)));
}

// On all cores, since the first to map a page has to zero it. A kernel older than 5.14 declines,
// and then maps each page when it is first used.
void Populate(std::span<std::byte> memory) {
  constexpr size_t kChunkBytes = size_t{16} << 20;
#pragma omp parallel for schedule(dynamic) if (memory.size() > kChunkBytes)
  for (size_t first = 0; first < memory.size(); first += kChunkBytes)
    madvise(&memory[first], std::min(kChunkBytes, memory.size() - first), MADV_POPULATE_READ);
}

}  // namespace

absl::StatusOr<Descriptor> CreateSharedMemory(const char* name, size_t bytes) {
  Descriptor memory(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!memory.valid() || fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK) != 0) {
    return OutOfResources("create", bytes);
  }
  RETURN_IF_ERROR(GrowSharedMemory(memory.get(), bytes));
  return memory;
}

absl::Status GrowSharedMemory(int fd, size_t bytes) {
  while (fallocate(fd, 0, 0, static_cast<off_t>(bytes)) != 0) {
    if (errno != EINTR) return OutOfResources("allocate", bytes);
  }
  return absl::OkStatus();
}

absl::StatusOr<Mapping> Mapping::Create(int fd, size_t bytes, Access access) {
  struct stat memory {};
  if (fstat(fd, &memory) != 0 || static_cast<size_t>(memory.st_size) < bytes) {
    return absl::DataLossError("a recording is shorter than its plan says");
  }
  const int protection = access == Access::kReadWrite ? PROT_READ | PROT_WRITE : PROT_READ;
  void* const start = mmap(nullptr, bytes, protection, MAP_SHARED, fd, 0);
  if (start == MAP_FAILED) return OutOfResources("map", bytes);
  Mapping mapping(static_cast<std::byte*>(start), bytes);
  if (access != Access::kReadOnDemand) Populate(mapping.bytes());
  return mapping;
}

Mapping::Mapping(std::byte* start, size_t size)
    : start_(start, [size](std::byte* address) { munmap(address, size); }), size_(size) {}

}  // namespace zooparity
