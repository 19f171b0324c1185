#ifndef ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_
#define ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/files.h"
#include "zooparity/v1/service.pb.h"

namespace zooparity {

inline constexpr int kMostCases = 10'000;
// Of its file, and of its cases together.
inline constexpr int kLargestSuiteBytes = 64 << 20;

// The whole zoo. Its name changes with anything that changes a model's figures.
v1::Suite BenchmarkSuite();
// Whether its cases have the settings of the benchmark's, so that their figures can be compared.
bool IsResultOfBenchmark(const v1::SuiteReport& report);

// Both refuse, naming the line, whatever they do not know. `path` names the text, and its paths
// lead into `files` from that folder.
absl::StatusOr<v1::Suite> ParseSuite(std::string yaml, const std::string& path, const Files& files);
absl::StatusOr<v1::Suite> ReadSuite(const std::string& path);

// Labels to set. An empty value takes a label away.
using LabelChanges = std::map<std::string, std::string>;

void ChangeLabels(const LabelChanges& changes,
                  google::protobuf::Map<std::string, std::string>& labels);

// The request's suite, with its choice of cases, its overrides, its labels and its uploads. Each
// case then names the suite and itself, and has a seed.
absl::StatusOr<v1::Suite> SuiteOf(const v1::RunSuiteRequest& request, const Files& files);

// For a suite that may not be readable.
std::string NameOfSuite(const v1::RunSuiteRequest& request);

}  // namespace zooparity

#endif  // ZOOPARITY_SERVER_WORKFLOWS_SUITE_SUITE_H_
