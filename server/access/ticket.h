#ifndef ZOOPARITY_SERVER_ACCESS_TICKET_H_
#define ZOOPARITY_SERVER_ACCESS_TICKET_H_

#include <chrono>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace zooparity {

// Stands for the token in a link that is handed to a browser on its command line, where every user
// of the machine can read it. So it admits only a process of this user, and only for a few minutes.
class Ticket {
 public:
  static constexpr std::chrono::minutes kLifetime{5};

  static absl::StatusOr<Ticket> Draw();

  const std::string& secret() const { return secret_; }

  // `connection` is the socket on which `shown` arrived.
  bool Admits(absl::string_view shown, int connection) const;

 private:
  using Clock = std::chrono::steady_clock;

  explicit Ticket(std::string secret) : secret_(std::move(secret)) {}

  std::string secret_;
  Clock::time_point expiry_ = Clock::now() + kLifetime;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ACCESS_TICKET_H_
