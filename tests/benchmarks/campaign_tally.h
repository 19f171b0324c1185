#ifndef ZOOPARITY_TESTS_BENCHMARKS_CAMPAIGN_TALLY_H_
#define ZOOPARITY_TESTS_BENCHMARKS_CAMPAIGN_TALLY_H_

#include <map>
#include <string>
#include <vector>

#include "tests/benchmarks/campaign_trials.h"

namespace zooparity::campaign {

// Scores the runs of the campaign. One thread at a time.
class Tally {
 public:
  // Prints a line at once for a run that is not as it should be.
  void Add(const Trial& trial, const v1::Report& report);

  // As Markdown.
  void PrintTables() const;
  // No false alarm, and 99% of the faults placed.
  bool MeetsTheMark() const;

 private:
  // How many of some runs each rule raised an alarm for.
  struct Alarms {
    void Add(const v1::Report& report, int step, bool alarm);

    int runs = 0;
    int audit = 0;
    int mxnet = 0;
    int torch_testing = 0;
  };
  struct Margins {
    // By backend.
    std::map<std::string, double> worst_ratio;
    std::vector<double> smallest_scales;
    std::vector<double> smallest_elements;
  };

  void AddHealthy(const Trial& trial, const v1::Report& report);
  void AddFaulty(const Trial& trial, const v1::Report& report);

  Alarms healthy_, healthy_ordinary_, faulty_;
  std::map<std::string, Alarms> by_kind_, by_backend_;
  // By operation and phase.
  std::map<std::string, Margins> margins_;
  std::map<std::string, int> runs_of_side_;
  int without_verdict_ = 0;
  int library_bugs_ = 0;
  int with_observations_ = 0;
  int64_t results_ = 0, results_on_gpu_ = 0;
  double worst_ratio_ = 0;
  std::string worst_result_;
};

}  // namespace zooparity::campaign

#endif  // ZOOPARITY_TESTS_BENCHMARKS_CAMPAIGN_TALLY_H_
