#ifndef ZOOPARITY_TESTS_BENCHMARKS_CAMPAIGN_TRIALS_H_
#define ZOOPARITY_TESTS_BENCHMARKS_CAMPAIGN_TRIALS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "server/engine/plan/job.h"

// The runs of the campaign. Each follows from its seed and its two sides.

namespace zooparity::campaign {

struct Trial {
  std::string description;
  // Generated photographs, and no TF32: what users most often run.
  bool ordinary = false;
  Job job;
};

// Any model, batch, step count and kind of image.
absl::StatusOr<Trial> DrawHealthyTrial(uint64_t seed, const std::vector<std::string>& sides,
                                       Catalog& catalog);

// One fault, on either side, at any place that its kind fits. Seeds in a row go through the kinds.
absl::StatusOr<Trial> DrawFaultyTrial(uint64_t seed, const std::vector<std::string>& sides,
                                      Catalog& catalog);

}  // namespace zooparity::campaign

#endif  // ZOOPARITY_TESTS_BENCHMARKS_CAMPAIGN_TRIALS_H_
