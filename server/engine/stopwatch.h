#ifndef ZOOPARITY_SERVER_ENGINE_STOPWATCH_H_
#define ZOOPARITY_SERVER_ENGINE_STOPWATCH_H_

#include <chrono>
#include <map>
#include <string>

#include "zooparity/v1/report.pb.h"

namespace zooparity {

// Books all of a run's time to stages.
class Stopwatch {
 public:
  // `timings` must outlive it.
  explicit Stopwatch(v1::Timings& timings) : timings_(timings) {}

  // Gives the time since the last lap to `stage`, but for the seconds that `parts` name. Parts that
  // ran side by side, and so took more than that together, share it in proportion.
  void Lap(const std::string& stage, const std::map<std::string, double>& parts = {});

  // Gives `stage` the first seconds since the last lap.
  void Book(const std::string& stage, double seconds);

  // Since it was made.
  double Seconds() const;

 private:
  using Clock = std::chrono::steady_clock;

  void Add(const std::string& stage, double seconds);

  v1::Timings& timings_;
  const Clock::time_point began_ = Clock::now();
  double booked_ = 0;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_ENGINE_STOPWATCH_H_
