#include "backends/recording/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

absl::Status OutOfResources(const char* action, size_t bytes) {
  return absl::ResourceExhaustedError(
      absl::StrCat("cannot ", action, " ", bytes,
                   " bytes of shared memory: ", std::generic_category().message(errno)));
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
  const int flags = access == Access::kReadOnDemand ? MAP_SHARED : MAP_SHARED | MAP_POPULATE;
  void* const start = mmap(nullptr, bytes, protection, flags, fd, 0);
  if (start == MAP_FAILED) return OutOfResources("map", bytes);
  return Mapping(static_cast<std::byte*>(start), bytes);
}

Mapping::Mapping(std::byte* start, size_t size)
    : start_(start, [size](std::byte* address) { munmap(address, size); }), size_(size) {}

}  // namespace zooparity
