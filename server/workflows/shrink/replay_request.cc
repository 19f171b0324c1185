#include "server/workflows/shrink/replay_request.h"

namespace zooparity {

void CompleteReplay(const RecordingHeader& header, v1::Comparison& request) {
  // One operation is quick, and shrinking one that hangs waits this long many times.
  constexpr double kDefaultTimeout = 20;
  const v1::Comparison& recorded = header.comparison();
  if (request.backends().empty()) {
    if (request.inject().empty()) *request.mutable_inject() = header.planted();
    if (request.implementation().empty()) request.set_implementation(recorded.implementation());
    request.set_list_offers(recorded.list_offers());
  }
  if (!request.has_timeout()) request.set_timeout(kDefaultTimeout);
  if (!request.has_seed()) request.set_seed(recorded.seed());
}

}  // namespace zooparity
