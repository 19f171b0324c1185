#ifndef ZOOPARITY_SERVER_RPC_RELEASE_HEADER_H_
#define ZOOPARITY_SERVER_RPC_RELEASE_HEADER_H_

#include <grpcpp/server_builder.h>

namespace zooparity {

// The initial metadata that holds the server's release, such as "0.1.0".
inline constexpr const char* kReleaseHeader = "zooparity-version";

// Has every answer carry it.
void AddReleaseHeader(grpc::ServerBuilder& builder);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_RELEASE_HEADER_H_
