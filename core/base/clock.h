#ifndef ZOOPARITY_CORE_BASE_CLOCK_H_
#define ZOOPARITY_CORE_BASE_CLOCK_H_

#include <google/protobuf/util/time_util.h>

#include <chrono>

namespace zooparity {

// Protobuf's own GetCurrentTime knows only whole seconds.
inline google::protobuf::Timestamp Now() {
  const auto since_1970 = std::chrono::system_clock::now().time_since_epoch();
  return google::protobuf::util::TimeUtil::MicrosecondsToTimestamp(
      std::chrono::duration_cast<std::chrono::microseconds>(since_1970).count());
}

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_BASE_CLOCK_H_
