#ifndef ZOOPARITY_SERVER_WORKFLOWS_SELFTEST_STREAM_CHECK_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SELFTEST_STREAM_CHECK_H_

#include <string>

#include "absl/status/statusor.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

// What the draws cover, if each generator gave one stream for each seed and another for each other
// seed. Otherwise an error that names the first that did not.
absl::StatusOr<std::string> CheckStreams(const v1::DrawRandomStreamsResponse& response);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SELFTEST_STREAM_CHECK_H_
