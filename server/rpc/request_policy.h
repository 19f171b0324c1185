#ifndef ZOOPARITY_SERVER_RPC_REQUEST_POLICY_H_
#define ZOOPARITY_SERVER_RPC_REQUEST_POLICY_H_

#include "absl/status/status.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity {

// What a server lets its clients ask for.
struct RequestPolicy {
  bool allow_injection = false;

  // PermissionDenied, naming the flag of `serve` that would allow it.
  absl::Status Check(const v1::Comparison& request) const;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_RPC_REQUEST_POLICY_H_
