#include "clients/cli/outputs/outcome.h"

#include "server/reports/text/run/summary.h"
#include "server/reports/text/suite_text.h"

namespace zooparity::cli {

absl::StatusOr<Exit> Present(const Client& client, const RunResult& ran, const Gate& gate,
                             const Outputs& outputs, const v1::Comparison& asked) {
  const auto& [run, report] = ran;
  const v1::CaseResult result = gate.Judge(run.ok() ? run->comparison() : asked, report);
  if (report.ok()) {
    outputs.Console() << Summarize(*report, gate.server)
                      << DescribeGate(result, gate.baseline ? &*gate.baseline : nullptr)
                      << std::flush;
  }
  bool delivered = outputs.WriteSummaries(SuiteOfOne(result), /*against=*/nullptr);
  if (!report.ok()) {
    outputs.WriteRunWithoutReport(asked, run);
    return report.status();
  }
  delivered &= outputs.WriteRun(*run, *report, gate.server);
  delivered &= outputs.SaveReproducers(client, *run, *report);
  if (outputs.reproducers.empty() && run->reproducers_dropped()) {
    outputs.Console() << kReproducersDropped;
  } else if (outputs.reproducers.empty() && !gate.server.empty() && !report->findings().empty() &&
             !report->findings(0).reproducer().empty()) {
    outputs.Console()
        << "\nThe server has a reproducer, which `runs show --reproducers DIR` saves.\n";
  }
  return ExitOf(result.outcome(), delivered);
}

}  // namespace zooparity::cli
