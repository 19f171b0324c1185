#ifndef ZOOPARITY_SERVER_RPC_GUARDED_CREDENTIALS_H_
#define ZOOPARITY_SERVER_RPC_GUARDED_CREDENTIALS_H_

#include <functional>
#include <memory>

#include "server/access/access.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace zooparity {

// Credentials that put every call but the health check to `access`, before its handler or
// reflection sees it. `access` must outlive the server. `on_bound` is given the port once it
// is bound, and before any call is taken.
std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(const Access& access,
                                                            std::function<void(int port)> on_bound);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_GUARDED_CREDENTIALS_H_
