#include "server/workflows/selftest/selftest.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "backends/faults/fault_kind.h"
#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "models/zoo/every_layer.h"
#include "server/engine/verdict/verdict.h"
#include "server/workflows/selftest/stream_check.h"

namespace zooparity {
namespace {

// The fault is planted in the second step, so that the first shows the same kernel to be right.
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

v1::FaultTrial TrialOf(const std::string& kind, v1::FaultTrial::Result result,
                       const std::string& detail) {
  v1::FaultTrial trial;
  trial.mutable_planted()->set_kind(kind);
  trial.set_result(result);
  trial.set_detail(detail);
  return trial;
}

v1::FaultTrial Assess(const std::string& kind, const v1::Report& report) {
  if (FindsWhatWasPlanted(report))
    return TrialOf(kind, v1::FaultTrial::RESULT_CAUGHT, FoundAs(report.findings(0)));
  if (IsObserved(report))
    return TrialOf(kind, v1::FaultTrial::RESULT_CAUGHT,
                   "an observation: the sum was rounded early");
  if (IsWithinTf32(report)) {
    return TrialOf(kind, v1::FaultTrial::RESULT_NOT_APPLICABLE,
                   "within TF32's rounding, which this side allows");
  }
  return TrialOf(kind, v1::FaultTrial::RESULT_MISSED, report.reason());
}

absl::Status PlantEachKind(Runner& runner, const v1::Report& healthy, int side,
                           v1::SelfTestSide& tested) {
  const auto& facts = healthy.sides(side).environment();
  const bool strict = facts.contains("strict") && facts.at("strict") == "on";
  for (const FaultKind& kind : FaultKinds()) {
    // On a GPU it takes compute-sanitizer to see a read.
    if (kind.only_reads && (!strict || facts.contains("cuda_driver"))) continue;
    const RunResult ran =
        runner.Run(WithFault(healthy.comparison(), kind, side), /*request_id=*/"");
    if (absl::IsInvalidArgument(ran.run.status()) && IsRewritten(healthy.sides(side))) {
      *tested.add_faults() = TrialOf(kind.name, v1::FaultTrial::RESULT_NOT_APPLICABLE,
                                     "this side has no kernel that it fits");
      continue;
    }
    RETURN_IF_ERROR(ran.report.status());
    if (ran.report->verdict() == v1::VERDICT_INCONCLUSIVE)
      return absl::UnavailableError(absl::StrCat(kind.name, ": ", ran.report->reason()));
    v1::FaultTrial& trial = *tested.add_faults() = Assess(kind.name, *ran.report);
    *trial.mutable_planted() = ran.report->injections(0);
  }
  return absl::OkStatus();
}

absl::Status CheckRandomStreams(const SelfTestHooks& hooks, uint64_t seed,
                                v1::SelfTestSide& tested) {
  v1::DrawRandomStreamsRequest request;
  request.set_backend(tested.side().backend());
  request.add_seeds(seed);
  request.add_seeds(seed + 1);
  ASSIGN_OR_RETURN(const v1::DrawRandomStreamsResponse draws, hooks.draw(request));
  if (draws.draws().empty()) return absl::OkStatus();
  const absl::StatusOr<std::string> checked = CheckStreams(draws);
  tested.set_random_streams(checked.ok() ? *checked : std::string(checked.status().message()));
  tested.set_random_streams_differ(!checked.ok());
  return absl::OkStatus();
}

void Conclude(v1::SelfTestReport& report) {
  int64_t caught = 0, missed = 0;
  for (const v1::SelfTestSide& side : report.sides()) {
    caught +=
        std::ranges::count(side.faults(), v1::FaultTrial::RESULT_CAUGHT, &v1::FaultTrial::result);
    missed +=
        std::ranges::count(side.faults(), v1::FaultTrial::RESULT_MISSED, &v1::FaultTrial::result);
  }
  const bool streams_differ =
      std::ranges::any_of(report.sides(), &v1::SelfTestSide::random_streams_differ);
  report.set_verdict(missed == 0 && !streams_differ ? v1::VERDICT_PASS : v1::VERDICT_FAIL);
  report.set_reason(absl::StrCat(
      caught, " of ", caught + missed, " planted faults were found at their side, layer and phase",
      streams_differ ? "; a random stream does not follow from its seed" : ""));
}

}  // namespace

absl::StatusOr<SelfTestResult> SelfTest(Runner& runner, v1::Comparison request,
                                        const SelfTestHooks& hooks) {
  request.set_model(kSelfTestModel);
  request.set_batch(4);
  request.set_image_size(32);
  request.set_classes(10);
  request.set_steps(2);
  if (!request.has_seed()) request.set_seed(1);
  const bool alone = request.backends_size() == 1;
  if (alone) request.add_backends(request.backends(0));

  SelfTestResult result{runner.Run(request, /*request_id=*/"")};
  if (!result.healthy.report.ok() || result.healthy.report->verdict() != v1::VERDICT_PASS)
    return result;
  const v1::Report& healthy = *result.healthy.report;
  hooks.on_healthy(healthy);

  v1::SelfTestReport& report = result.report.emplace();
  for (int side = alone ? 1 : 0; side < healthy.sides_size(); ++side) {
    v1::SelfTestSide& tested = *report.add_sides();
    *tested.mutable_side() = healthy.sides(side);
    RETURN_IF_ERROR(PlantEachKind(runner, healthy, side, tested));
    RETURN_IF_ERROR(CheckRandomStreams(hooks, healthy.seed(), tested));
    hooks.on_side(tested);
  }
  Conclude(report);
  return result;
}

}  // namespace zooparity
