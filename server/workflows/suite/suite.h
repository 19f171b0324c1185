#ifndef ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity::cli {

struct Suite {
  std::string name;
  // Each is one model with one seed, and names the suite and itself.
  std::vector<v1::Comparison> cases;
};

// The whole zoo. Its name changes with anything that changes a model's figures.
Suite BenchmarkSuite();

// Refuses, naming the line, whatever it does not know.
absl::StatusOr<Suite> ReadSuite(const std::string& path);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_
