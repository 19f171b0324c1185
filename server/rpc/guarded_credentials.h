#ifndef ZOOPARITY_SERVER_RPC_GUARDED_CREDENTIALS_H_
#define ZOOPARITY_SERVER_RPC_GUARDED_CREDENTIALS_H_

#include <memory>

#include "server/rpc/access.h"

namespace grpc {
class ServerCredentials;
}  // namespace grpc

namespace zooparity {

// Credentials that put every call but the health check to `access`, before its handler or
// reflection sees it. `access` must outlive the server.
std::shared_ptr<grpc::ServerCredentials> GuardedCredentials(const Access& access);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_GUARDED_CREDENTIALS_H_
