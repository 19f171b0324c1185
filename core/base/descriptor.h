#ifndef ZOOPARITY_CORE_BASE_DESCRIPTOR_H_
#define ZOOPARITY_CORE_BASE_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace zooparity {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (valid()) close(fd_);
  }

  int get() const { return fd_; }
  bool valid() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_DESCRIPTOR_H_
