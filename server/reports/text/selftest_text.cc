#include "server/reports/text/selftest_text.h"

#include "absl/strings/str_cat.h"
#include "core/base/names.h"
#include "server/reports/common/table.h"
#include "server/reports/text/run/summary.h"

namespace zooparity {

std::string DescribeSelfTest(const v1::SelfTestSide& tested) {
  std::vector<Row> rows = {{"fault", "layer", "phase", "result", "found as"}};
  for (const v1::FaultTrial& trial : tested.faults()) {
    const v1::Injection& planted = trial.planted();
    const char* const result = trial.result() == v1::FaultTrial::RESULT_CAUGHT   ? "caught"
                               : trial.result() == v1::FaultTrial::RESULT_MISSED ? "MISSED"
                                                                                 : "-";
    rows.push_back({planted.kind(), planted.layer(),
                    planted.layer().empty() ? "" : Name(planted.phase()), result, trial.detail()});
  }
  const v1::Side& side = tested.side();
  const std::string& streams = tested.random_streams();
  return absl::StrCat("\n", Printable(absl::StrCat(side.backend(), " (", RunsOn(side), ")")), "\n",
                      Tabulate(rows, "  "),
                      streams.empty() ? "" : "  random streams: " + Printable(streams) + "\n");
}

}  // namespace zooparity
