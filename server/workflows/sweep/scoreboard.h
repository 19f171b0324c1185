#ifndef ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SCOREBOARD_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SCOREBOARD_H_

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "zooparity/v1/sweep.pb.h"

namespace zooparity {

// Adds up the trials of each implementation.
class Scoreboard {
 public:
  // `operation` is a number that the trials of one operation share.
  void Add(int operation, const v1::Trial& trial);

  // By family and phase, then from the fastest to the slowest.
  std::vector<v1::ImplementationScore> Scores() const;

 private:
  struct Entry {
    v1::ImplementationScore score;
    // By operation: the least time, on any side, of the trials that passed.
    std::map<int, double> seconds;
  };

  std::map<std::tuple<std::string, v1::Phase, std::string>, Entry> entries_;
  std::map<int, double> fastest_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SWEEP_SCOREBOARD_H_
