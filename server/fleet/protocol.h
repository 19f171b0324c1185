#ifndef ZOOPARITY_SERVER_FLEET_PROTOCOL_H_
#define ZOOPARITY_SERVER_FLEET_PROTOCOL_H_

#include <xxhash.h>

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/strings/str_format.h"
#include "zooparity/fleet.pb.h"

// JetStream holds the tasks that wait, leases each to one agent, and hands it to another if the
// lease runs out. All else is requests to the server, whose store is the only record.
namespace zooparity::fleet {

// Raise it with any change that the other end could misread. A new field of Comparison is one.
inline constexpr int kProtocol = 2;

// Call.
inline constexpr const char* kCallSubject = "zooparity.call";
// Announcement -> Instructions.
inline constexpr const char* kAnnounceSubject = "zooparity.announce";
// Piece -> Receipt.
inline constexpr const char* kDeliverSubject = "zooparity.deliver";
// Piece without data -> Piece.
inline constexpr const char* kFetchSubject = "zooparity.fetch";

// Of calls and announcements.
inline constexpr std::chrono::milliseconds kBeat(500);
// NATS takes 1 MB in a message.
inline constexpr int64_t kPieceBytes = 512 << 10;
// A task whose agent has vanished so often may be what kills them.
inline constexpr int kMostAttempts = 5;

inline std::string LaneOf(const Needs& needs) {
  const std::string bytes = needs.SerializeAsString();
  return absl::StrFormat("%016x", XXH3_64bits(bytes.data(), bytes.size()));
}

}  // namespace zooparity::fleet

#endif  // ZOOPARITY_SERVER_FLEET_PROTOCOL_H_
