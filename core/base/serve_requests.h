#ifndef ZOOPARITY_CORE_BASE_SERVE_REQUESTS_H_
#define ZOOPARITY_CORE_BASE_SERVE_REQUESTS_H_

#include <iostream>
#include <new>

#include "core/base/channel.h"

// The main loop of a process that the server spawns.

namespace zooparity {

// From this call on, the process exits as soon as the server is gone, even if its main thread hangs
// in a library.
absl::StatusOr<Channel> ConnectToServer();

// Answers each request with handle(request, descriptors, channel). Returns the exit code.
template <typename Request, typename Handler>
int ServeRequests(const Handler& handle) {
  absl::StatusOr<Channel> server = ConnectToServer();
  if (!server.ok()) {
    std::cerr << server.status().message() << "\n";
    return 2;
  }
  while (true) {
    Request request;
    const absl::StatusOr<std::vector<Descriptor>> fds = server->Receive(request);
    if (!fds.ok()) return 0;
    absl::StatusOr<wire::Reply> result;
    try {
      result = handle(request, *fds, *server);
    } catch (const std::bad_alloc&) {
      result = absl::ResourceExhaustedError("it ran out of memory");
    }
    if (!server->Answer(result).ok()) return 0;
  }
}

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_SERVE_REQUESTS_H_
