#include "clients/cli/outputs/outcome.h"

#include "absl/strings/str_cat.h"
#include "server/workflows/gate/baseline.h"
#include "server/reports/text/suite_text.h"
#include "clients/cli/terminal/progress_line.h"
#include "server/reports/text/run/summary.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "server/engine/verdict/gate.h"

namespace zooparity::cli {
namespace {

v1::SuiteReport SuiteOfOne(const v1::CaseResult& result) {
  const v1::Comparison& request = result.report().comparison();
  v1::SuiteReport suite = BeginSuiteReport(request.suite().empty() ? "compare" : request.suite());
  *suite.add_cases() = result;
  *suite.mutable_labels() = request.labels();
  if (result.has_report()) *suite.mutable_timings() = result.report().timings();
  Conclude(suite);
  return suite;
}

std::string DescribeGate(const Gate& gate, const v1::CaseResult& result) {
  const std::string sorted = DescribeCase(result, /*with_details=*/false);
  std::string text;
  if (gate.baseline && FindCase(*gate.baseline, result) == nullptr) {
    text =
        Printable(absl::StrCat("The baseline has no run of ", result.name(), ".")) + "\n" + sorted;
  } else if (gate.baseline) {
    text = "Against the baseline:\n" +
           (sorted.empty() ? "nothing is new, and nothing is fixed\n" : sorted);
  } else if (!result.report().comparison().known_faults().empty() || !result.overspends().empty()) {
    text = sorted;
  }
  if (result.outcome() == v1::OUTCOME_TOLERATED) {
    absl::StrAppend(&text, "It passes the gate: ", result.reason(), ".\n");
  } else if (result.report().verdict() == v1::VERDICT_FAIL &&
             result.outcome() != v1::OUTCOME_FAIL) {
    absl::StrAppend(&text, "At the gate it is \"", WordFor(result.outcome()),
                    "\": ", result.reason(), ".\n");
  }
  return text.empty() ? "" : "\n" + text;
}

}  // namespace

absl::StatusOr<v1::Run> AwaitEnd(const Client& client, const std::string& run_id) {
  const ProgressLine line;
  return client.Watch(run_id, [&](const v1::Run& run) { line.Show(run.progress()); });
}

absl::StatusOr<v1::Report> ReportOf(const Client& client, const absl::StatusOr<v1::Run>& run) {
  RETURN_IF_ERROR(run.status());
  if (run->state() == v1::RUN_STATE_REFUSED) return absl::InvalidArgumentError(run->reason());
  if (run->state() == v1::RUN_STATE_FINISHED) {
    ASSIGN_OR_RETURN(v1::Report report, client.GetReport(run->run_id()));
    if (report.gate() == v1::GATE_UNSPECIFIED) ApplyGate(report);
    return report;
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "run ", run->run_id(), " has no verdict: ",
      run->has_ended()
          ? run->reason()
          : absl::StrCat("it is ", Name(run->state()), " (", run->progress().activity(), ")")));
}

void WriteUnended(const Gate& gate, const Outputs& outputs, const v1::Comparison& asked) {
  if (!outputs.CanBeRewritten()) return;
  const absl::Status stopped = absl::AbortedError("the command was stopped before the run ended");
  outputs.WriteSummaries(SuiteOfOne(gate.Judge(asked, stopped)), /*against=*/nullptr);
}

absl::StatusOr<Exit> Present(const Client& client, const absl::StatusOr<v1::Run>& run,
                             const Gate& gate, const Outputs& outputs,
                             const v1::Comparison& asked) {
  const absl::StatusOr<v1::Report> report = ReportOf(client, run);
  const v1::CaseResult result = gate.Judge(run.ok() ? run->comparison() : asked, report);
  if (report.ok())
    outputs.Console() << Summarize(*report, gate.server) << DescribeGate(gate, result)
                      << std::flush;
  bool delivered = outputs.WriteSummaries(SuiteOfOne(result), /*against=*/nullptr);
  if (!report.ok()) {
    outputs.WriteRunWithoutReport(asked, run);
    return report.status();
  }

  delivered &= outputs.WriteRun(*run, *report, gate.server);
  delivered &= outputs.SaveReproducers(client, *report);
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
