#ifndef ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTPUTS_H_
#define ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTPUTS_H_

#include <ostream>
#include <string>
#include <vector>

#include "clients/cli/connection/client.h"
#include "zooparity/v1/suite.pb.h"

namespace zooparity::cli {

inline constexpr const char* kDefaultReproducers = "zooparity-reproducers";
inline constexpr const char* kReproducersDropped =
    "\nThe server dropped this run's reproducers to free space.\n";

// Where results go. Each is empty if it is not wanted. Those that write say what went wrong, go
// on, and return whether all was delivered.
struct Outputs {
  // To be asked before a run, so that no result is lost to a mistyped folder, and none of the
  // command's `inputs` to a report.
  absl::Status Check(const std::vector<std::string>& inputs = {}) const;

  // Where text for people goes: standard output, unless a file has taken that.
  std::ostream& Console() const;

  // Whether JSON, JUnit and Markdown can be written more than once. A pipe or a terminal would get
  // every version.
  bool CanBeRewritten() const;
  // The same, without the files that are among `inputs`, such as a report that is the baseline too.
  Outputs Sparing(const std::vector<std::string>& inputs) const;

  // Removes the reports that an earlier run left at these paths, which would be taken for this
  // run's if it ended without one.
  void RemoveEarlierReports() const;

  // For a command that ends before its first run: replaces each file of an earlier job that it can.
  // JUnit and Markdown show `refused`, and with `as_json` so does the JSON. The others are removed.
  void WriteRefusal(const v1::SuiteReport& refused, bool as_json) const;

  // Any message, as JSON.
  bool WriteJson(const google::protobuf::Message& report) const;

  // JUnit and Markdown. `against` may be null.
  bool WriteSummaries(const v1::SuiteReport& report, const v1::SuiteReport* against) const;
  // One run's report and metrics. `server` is where it ran.
  bool WriteRun(const v1::Run& run, const v1::Report& report, const std::string& server) const;
  // The metrics of a run that has no report, so that its case stops showing a pass. `run` is an
  // error if `asked` was not accepted.
  bool WriteRunWithoutReport(const v1::Comparison& asked, const absl::StatusOr<v1::Run>& run) const;
  // Returns its path, or nothing if it was not saved.
  std::string SaveReproducer(const Client& client, const std::string& run_id,
                             const v1::Finding& finding) const;
  // Also prints how to replay them, or why there are none. Returns whether all were saved.
  bool SaveReproducers(const Client& client, const v1::Run& run, const v1::Report& report) const;

  std::string json;
  std::string protobuf;
  std::string html;
  std::string junit;
  std::string markdown;
  // A folder.
  std::string reproducers;
  // A URL.
  std::string pushgateway;
};

// The files that a request names, whether or not they exist.
std::vector<std::string> InputsOf(const v1::Comparison& request);

}  // namespace zooparity::cli

#endif  // ZOOPARITY_CLIENTS_CLI_OUTPUTS_OUTPUTS_H_
