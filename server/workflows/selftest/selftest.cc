#include <algorithm>
#include <iostream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/faults/fault_kind.h"
#include "clients/cli/commands/commands.h"
#include "clients/cli/outputs/outcome.h"
#include "clients/cli/connection/client_runner.h"
#include "server/workflows/selftest/stream_check.h"
#include "server/reports/text/run/summary.h"
#include "server/reports/common/table.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "models/zoo/every_layer.h"
#include "server/engine/verdict/verdict.h"

namespace zooparity::cli {
namespace {

// In the second step, so that a first one has shown the same kernel to be right.
v1::Comparison WithFault(v1::Comparison request, const FaultKind& kind, int side) {
  std::string fault = absl::StrCat(kind.name, ":side=", side, ",step=1");
  if (kind.name == "wrong-mode") request.set_mode(v1::MODE_INFERENCE);
  if (kind.name == "hang") request.set_timeout(3);
  if (kind.name == "other-random-stream") fault += ",layer=offset.dropout";
  if (kind.name == "layout-race") {
    fault += ",layer=block.conv,rate=0.3";
    request.set_repeat(50);
  }
  request.add_inject(fault);
  return request;
}

// A kernel that was allowed TF32 may hide a small fault, and using TF32 is none.
bool IsWithinTf32(const v1::Report& report) {
  const v1::Injection& planted = report.injections(0);
  return report.verdict() == v1::VERDICT_PASS &&
         std::ranges::any_of(report.audits(), [&](const v1::Audit& audit) {
           return audit.side() == planted.side() && audit.layer() == planted.layer() &&
                  audit.phase() == planted.phase() && audit.precision() == v1::PRECISION_TF32;
         });
}

// A short sum that is held in 16 bits loses so little that it is only an observation.
bool IsObserved(const v1::Report& report) {
  const v1::Injection& planted = report.injections(0);
  return planted.kind() == "narrow-accumulator" &&
         std::ranges::any_of(report.audits(), [&](const v1::Audit& audit) {
           return audit.rounded_early() && audit.side() == planted.side() &&
                  audit.layer() == planted.layer() && audit.phase() == planted.phase();
         });
}

bool IsRewritten(const v1::Side& side) {
  return side.environment().contains("dtype") || side.environment().contains("fuse");
}

std::string FoundAs(const v1::Finding& cause) {
  std::string text = Name(cause.kind());
  if (cause.pattern() != v1::ERROR_PATTERN_UNSPECIFIED)
    absl::StrAppend(&text, ", ", Name(cause.pattern()));
  return text;
}

class SelfTest {
 public:
  SelfTest(const Runner& runner, const v1::Report& healthy) : runner_(runner), healthy_(healthy) {}

  absl::Status PlantEachKind(int side) {
    const v1::Side& described = healthy_.sides(side);
    const bool strict =
        described.environment().contains("strict") && described.environment().at("strict") == "on";
    std::vector<Row> rows = {{"fault", "layer", "phase", "result", "found as"}};
    for (const FaultKind& kind : FaultKinds()) {
      // On a GPU it takes compute-sanitizer to see a read.
      if (kind.only_reads && (!strict || described.environment().contains("cuda_driver"))) continue;
      const absl::StatusOr<v1::Run> run = runner_.Run(WithFault(healthy_.comparison(), kind, side));
      if (absl::IsInvalidArgument(run.status()) && IsRewritten(described)) {
        rows.push_back({kind.name, "", "", "-", "this side has no kernel that it fits"});
        continue;
      }
      ASSIGN_OR_RETURN(const v1::Report report, ReportOf(runner_.client(), run));
      if (report.verdict() == v1::VERDICT_INCONCLUSIVE)
        return absl::UnavailableError(absl::StrCat(kind.name, ": ", report.reason()));
      Row& row = rows.emplace_back(
          Row{kind.name, report.injections(0).layer(), Name(report.injections(0).phase())});
      if (FindsWhatWasPlanted(report)) {
        ++caught_;
        row.insert(row.end(), {"caught", FoundAs(report.findings(0))});
      } else if (IsObserved(report)) {
        ++caught_;
        row.insert(row.end(), {"caught", "an observation: the sum was rounded early"});
      } else if (IsWithinTf32(report)) {
        row.insert(row.end(), {"-", "within TF32's rounding, which this side allows"});
      } else {
        ++missed_;
        row.insert(row.end(), {"MISSED", report.reason()});
      }
    }
    std::cout << "\n"
              << Printable(absl::StrCat(described.backend(), " (", RunsOn(described), ")")) << "\n"
              << Tabulate(rows, "  ") << std::flush;
    return absl::OkStatus();
  }

  absl::Status CheckRandomStreams(int side) {
    ASSIGN_OR_RETURN(const v1::DrawRandomStreamsResponse draws,
                     runner_.client().DrawRandomStreams(healthy_.sides(side).backend(),
                                                        {healthy_.seed(), healthy_.seed() + 1}));
    if (draws.draws().empty()) return absl::OkStatus();
    const absl::StatusOr<std::string> checked = CheckStreams(draws);
    streams_differ_ |= !checked.ok();
    std::cout << "  random streams: "
              << Printable(checked.ok() ? *checked : checked.status().message()) << "\n";
    return absl::OkStatus();
  }

  Exit Conclude() const {
    const bool passed = missed_ == 0 && !streams_differ_;
    std::cout << "\n"
              << (passed ? "PASS: " : "FAIL: ") << caught_ << " of " << caught_ + missed_
              << " planted faults were found at their side, layer and phase"
              << (streams_differ_ ? "; a random stream does not follow from its seed" : "") << "\n";
    return passed ? Exit::kPass : Exit::kFault;
  }

 private:
  const Runner& runner_;
  const v1::Report& healthy_;
  int caught_ = 0;
  int missed_ = 0;
  bool streams_differ_ = false;
};

}  // namespace

absl::StatusOr<Exit> RunSelfTest(SelfTestFlags flags) {
  v1::Comparison& request = flags.request;
  request.set_model(kSelfTestModel);
  request.set_batch(4);
  request.set_image_size(32);
  request.set_classes(10);
  request.set_steps(2);
  if (!request.has_seed()) request.set_seed(1);
  const bool alone = request.backends_size() == 1;
  if (alone) request.add_backends(request.backends(0));

  ASSIGN_OR_RETURN(const Runner runner, Runner::Connect(flags.server));
  ASSIGN_OR_RETURN(const v1::Run run, runner.Run(request));
  if (run.verdict() != v1::VERDICT_PASS)
    return Present(runner.client(), run, {.server = flags.server.address}, {});
  ASSIGN_OR_RETURN(const v1::Report healthy, ReportOf(runner.client(), run));
  std::cout << "With nothing planted, " << Printable(healthy.reason()) << ".\n";

  SelfTest test(runner, healthy);
  for (int side = alone ? 1 : 0; side < healthy.sides_size(); ++side) {
    RETURN_IF_ERROR(test.PlantEachKind(side));
    RETURN_IF_ERROR(test.CheckRandomStreams(side));
  }
  return test.Conclude();
}

}  // namespace zooparity::cli
