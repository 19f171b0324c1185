#include "core/base/serve_requests.h"

#include <poll.h>
#include <sys/stat.h>

#include <thread>

namespace zooparity {

absl::StatusOr<Channel> ConnectToServer() {
  struct stat inherited {};
  if (fstat(Channel::kInheritedFd, &inherited) != 0 || !S_ISSOCK(inherited.st_mode)) {
    return absl::FailedPreconditionError("this program is started by zooparity, not by hand");
  }
  // PR_SET_PDEATHSIG would fire when the spawning thread ends, so watch the socket instead.
  std::thread([] {
    pollfd hangup{.fd = Channel::kInheritedFd, .events = POLLRDHUP};
    while (poll(&hangup, 1, -1) < 0) {
    }
    _exit(0);
  }).detach();
  return Channel(Descriptor(dup(Channel::kInheritedFd)));
}

}  // namespace zooparity
