#include "server/engine/plan/replay.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/outputs/outcome.h"
#include "clients/cli/connection/client_runner.h"
#include "server/workflows/shrink/shrink.h"
#include "server/reports/text/run/summary.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"

namespace zooparity::cli {
namespace {

// One operation is quick, and shrinking one that hangs waits this long many times.
constexpr double kDefaultTimeout = 20;

std::string Origin(const RecordingHeader& header) {
  const v1::Finding& finding = header.finding();
  const std::string& model = header.comparison().model();
  return Printable(absl::StrCat("Recorded", model.empty() ? "" : " from " + model, " with seed ",
                                finding.seed(), " on ", header.side().backend(), " (",
                                RunsOn(header.side()), "): ", Name(finding.kind()), " at ",
                                finding.layer(), ", ", Name(finding.phase()), ".")) +
         "\n";
}

// The run of the smallest cut that has its first finding in the same place as `run`.
absl::StatusOr<v1::Run> RunSmallest(const Runner& runner, v1::Run run, std::ostream& console) {
  ASSIGN_OR_RETURN(const v1::Report whole, ReportOf(runner.client(), run));
  const v1::Finding& cause = whole.findings(0);
  int tries = 0;
  const auto fails = [&](const v1::Sizes& sizes) -> absl::StatusOr<bool> {
    v1::Comparison request = whole.comparison();
    *request.mutable_cut() = sizes;
    const absl::StatusOr<v1::Run> smaller = runner.Run(request);
    // Not every cut is an operation.
    if (absl::IsInvalidArgument(smaller.status())) return false;
    RETURN_IF_ERROR(smaller.status());
    ++tries;
    ASSIGN_OR_RETURN(const v1::Report report, ReportOf(runner.client(), smaller));
    const bool same = !report.findings().empty() && report.findings(0).side() == cause.side() &&
                      report.findings(0).operation() == cause.operation();
    if (same) run = *smaller;
    return same;
  };
  ASSIGN_OR_RETURN(const v1::Sizes smallest, Shrink(whole.comparison().cut(), fails));
  console << "Shrunk in " << tries << " runs\n  from " << Describe(whole.comparison().cut())
          << "\n  to   " << Describe(smallest) << "\n";
  return run;
}

}  // namespace

absl::StatusOr<Exit> Replay(ReplayFlags flags) {
  v1::Comparison& request = flags.request;
  RETURN_IF_ERROR(flags.outputs.Check());
  ASSIGN_OR_RETURN(const StoredRecording stored, ReadReproducer(request.recording(), Files()));
  std::ostream& console = flags.outputs.Console();
  console << Origin(stored.header);
  if (request.backends().empty() && request.inject().empty() && !stored.header.planted().empty()) {
    *request.mutable_inject() = stored.header.planted();
    console << "That fault was planted, and is planted again. With --backend it would not be.\n";
  }
  if (request.backends().empty()) {
    if (request.implementation().empty())
      request.set_implementation(stored.header.comparison().implementation());
    request.set_list_offers(stored.header.comparison().list_offers());
  }
  if (!request.has_timeout()) request.set_timeout(kDefaultTimeout);
  if (!request.has_seed()) request.set_seed(stored.header.comparison().seed());

  ASSIGN_OR_RETURN(const Runner runner, Runner::Connect(flags.server));
  ASSIGN_OR_RETURN(v1::Run run, runner.Run(request));
  if (flags.shrink && run.verdict() == v1::VERDICT_FAIL) {
    ASSIGN_OR_RETURN(run, RunSmallest(runner, std::move(run), console));
    if (flags.outputs.reproducers.empty()) flags.outputs.reproducers = kDefaultReproducers;
  } else if (run.verdict() == v1::VERDICT_PASS && request.backends().empty() &&
             !request.until_fail()) {
    console << "It passed this time. A race may need --until-fail.\n";
  }
  console << "\n";
  return Present(runner.client(), run, {.server = flags.server.address}, flags.outputs);
}

}  // namespace zooparity::cli
