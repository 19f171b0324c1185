#ifndef ZOOPARITY_SERVER_ACCESS_REQUEST_POLICY_H_
#define ZOOPARITY_SERVER_ACCESS_REQUEST_POLICY_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// What a server lets its clients ask for.
struct RequestPolicy {
  bool allow_injection = false;
  // For a service in its client's own process.
  bool allow_writing = false;
  std::vector<std::string> main_branches = {"main", "master"};

  // InvalidArgument if it is too long; or PermissionDenied, naming the flag of `serve` that would
  // allow it.
  absl::Status Check(const v1::SubmitRunRequest& submission) const;

  // See v1.Run.
  bool Tracks(const v1::Comparison& request) const;
};

// Takes out the parts that may be long.
void Abridge(v1::Comparison& request);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ACCESS_REQUEST_POLICY_H_
