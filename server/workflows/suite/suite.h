#ifndef ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "zooparity/v1/suite.pb.h"

namespace zooparity {

struct Suite {
  std::string name;
  // Each is one model with one seed, and names the suite and itself.
  std::vector<v1::Comparison> cases;
  // For the suite's report. Each case has them too.
  google::protobuf::Map<std::string, std::string> labels;
  // Cases were left out or given other sides, so a known fault that does not occur may not be
  // fixed.
  bool is_partial = false;
};

// The whole zoo. Its name changes with anything that changes a model's figures.
Suite BenchmarkSuite();

// Reads the YAML file. Refuses, naming the line, whatever it does not know.
absl::StatusOr<Suite> ReadSuite(const std::string& path);

// Labels to set. An empty value takes a label away.
using LabelChanges = std::map<std::string, std::string>;

void ChangeLabels(const LabelChanges& changes,
                  google::protobuf::Map<std::string, std::string>& labels);

// How one job departs from a suite as it is written.
struct SuiteChoice {
  // Shell patterns for the names of the cases to run. Empty: all.
  std::vector<std::string> only;
  // Each field that it sets replaces that of each case.
  v1::Comparison overrides;
  LabelChanges labels;
};

// Refuses a pattern that matches no case.
absl::StatusOr<Suite> ChooseCases(Suite suite, const SuiteChoice& choice);

// The report of a suite that could not begin. Its one case gives the reason.
v1::SuiteReport UnbegunSuite(const std::string& name, const absl::Status& error);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_
