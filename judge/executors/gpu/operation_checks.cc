#include "judge/executors/gpu/operation_checks.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "core/base/status_macros.h"
#include "judge/bounds/band_tally.h"
#include "judge/executors/cpu/audit.h"
#include "judge/executors/gpu/rules.h"

namespace zooparity::gpu_audit {
namespace {

constexpr int kDigestLane = OPCODE_UNSPECIFIED;

// Nothing unless each operand has a table.
std::optional<audit::EvidenceOn<Operand>> EvidenceOf(const RecordingCopy& copy, int index) {
  const Recording& recording = copy.recording();
  const Operation& operation = recording.program().operations(index);
  const Implementation& implementation = recording.plan().implementations(index);
  audit::EvidenceOn<Operand> evidence{
      operation, audit::Rounding::Of(implementation.formats(), implementation.algorithm())};
  for (const auto& [ids, operands] : {std::pair(&operation.inputs(), &evidence.inputs),
                                      {&operation.outputs(), &evidence.outputs}}) {
    for (const TensorId id : *ids) {
      if (copy.table(id).values == nullptr) return std::nullopt;
      const Tensor& tensor = recording.tensor(id);
      operands->push_back(
          Operand::ChannelsLast(copy.table(id).values, Nchw(ShapeOf(tensor)), tensor.type()));
    }
  }
  return evidence;
}

audit::Tally TallyOf(const Totals& totals) {
  return {.error = std::sqrt(totals.squared_errors),
          .exact = std::sqrt(totals.squared_exacts),
          .bound = std::sqrt(totals.squared_bounds),
          .plane_bound = std::sqrt(totals.largest_plane),
          .largest_exact = totals.largest_exact,
          .largest_bound = totals.largest_bound,
          .worst_share = totals.worst_share};
}

audit::BandTally BandTallyOf(const Check& check) {
  const audit::Tally tally = TallyOf(*check.totals);
  return {.error = tally.error,
          .exact = tally.exact,
          .bound = tally.bound,
          .largest_error = check.totals->largest_error,
          .largest_bound = tally.largest_bound,
          .worst_share = tally.worst_share,
          .count = check.count,
          .norm = std::sqrt(check.bands->squares)};
}

}  // namespace

OperationChecks::OperationChecks(Workspace& workspace, const RecordingCopy& copy, bool in_full)
    : copy_(copy), schedule_(workspace) {
  for (int index = 0; index < copy.recording().program().operations_size(); ++index)
    Plan(index, in_full);
  schedule_.Seal();
}

void OperationChecks::Plan(int index, bool in_full) {
  const std::optional<audit::EvidenceOn<Operand>> evidence = EvidenceOf(copy_, index);
  if (!evidence) return;
  // The chains of one opcode have the same kernels at the same stages.
  Planned planned{index, evidence->rounding,
                  PlanChecks(Chain(schedule_, evidence->operation.opcode()), *evidence, in_full)};
  if (planned.checks.empty()) return;
  if (planned.checks.front().banding)
    planned.on_host.emplace(audit::EvidenceOf(copy_.recording(), index));
  for (const Operand& output : evidence->outputs)
    planned.digests.push_back(DigestOf(Chain(schedule_, kDigestLane), TableOf(output)));
  planned_.push_back(std::move(planned));
}

std::optional<std::vector<audit::Assessment>> OperationChecks::Conclude(const Planned& operation) {
  std::vector<audit::Assessment> passes;
  for (const Check& check : operation.checks) {
    std::optional<audit::Assessment> pass =
        check.banding
            ? audit::PassByBands(*operation.on_host, *check.banding, BandTallyOf(check))
            : audit::PassOf(TallyOf(*check.totals), check.count, check.limits, operation.rounding);
    if (!pass) return std::nullopt;
    pass->output = check.output;
    pass->fingerprint = operation.digests[check.output]->sum;
    pass->on_gpu = true;
    passes.push_back(*std::move(pass));
  }
  return passes;
}

absl::StatusOr<std::map<int, std::vector<audit::Assessment>>> OperationChecks::Run() const {
  RETURN_IF_ERROR(schedule_.Run());
  std::map<int, std::vector<audit::Assessment>> passes;
  for (const Planned& operation : planned_) {
    if (auto passed = Conclude(operation)) passes[operation.index] = *std::move(passed);
  }
  return passes;
}

}  // namespace zooparity::gpu_audit
