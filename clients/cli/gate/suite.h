#ifndef ZOOPARITY_CLIENTS_CLI_GATE_SUITE_H_
#define ZOOPARITY_CLIENTS_CLI_GATE_SUITE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/v1/report.pb.h"

namespace zooparity::cli {

// The largest relative L2 that is allowed, by "logits" or by the name of a phase.
using Budgets = std::map<std::string, double>;
inline constexpr const char* kLogitsBudget = "logits";

struct Suite {
  // One model with one seed. The request names the suite and the case.
  struct Case {
    v1::Comparison request;
    Budgets budgets;
  };

  std::string name;
  std::vector<Case> cases;
};

// The whole zoo. Its name changes with anything that changes a model's figures.
Suite BenchmarkSuite();

// Refuses, naming the line, whatever it does not know.
absl::StatusOr<Suite> ReadSuite(const std::string& path);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_GATE_SUITE_H_
