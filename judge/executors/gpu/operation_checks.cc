#include "judge/executors/gpu/operation_checks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/status_macros.h"
#include "judge/bounds/band_tally.h"
#include "judge/bounds/repeats.h"
#include "judge/bounds/storage.h"
#include "judge/executors/cpu/narrow_intermediates.h"
#include "judge/executors/cpu/rules.h"
#include "judge/executors/gpu/rules.h"

namespace zooparity::gpu_audit {
namespace {

constexpr int kDigestLane = OPCODE_UNSPECIFIED;

// Nothing unless each operand has a table, and each result is a float or a region's.
std::optional<audit::EvidenceOn<Operand>> EvidenceOf(const Subject& subject, int index) {
  const Program& program = subject.manifest.program();
  const Operation& operation = program.operations(index);
  audit::EvidenceOn<Operand> evidence{operation};
  for (const auto& [ids, operands] : {std::pair(&operation.inputs(), &evidence.inputs),
                                      {&operation.outputs(), &evidence.outputs}}) {
    for (const TensorId id : *ids) {
      if (subject.tables[id].table.values == nullptr) return std::nullopt;
      operands->push_back(OperandOf(subject.tables[id].table, program.tensors(id)));
    }
  }
  const auto is_float = [](const Operand& result) { return FormatOf(result.type()).is_float(); };
  return operation.opcode() == REGION || std::ranges::all_of(evidence.outputs, is_float)
             ? std::optional(evidence)
             : std::nullopt;
}

audit::Tally TallyOf(const Check& check) {
  const Totals& totals = *check.totals;
  return {.error = std::sqrt(totals.squared_errors),
          .exact = std::sqrt(totals.squared_exacts),
          .bound = std::sqrt(totals.squared_bounds),
          .plane_bound = check.is_flat ? totals.largest_bound : std::sqrt(totals.largest_plane),
          .largest_exact = totals.largest_exact,
          .largest_bound = totals.largest_bound,
          .worst_share = totals.worst_share};
}

audit::BandTally BandTallyOf(const Check& check) {
  const audit::Tally tally = TallyOf(check);
  return {.error = tally.error,
          .exact = tally.exact,
          .bound = tally.bound,
          .largest_error = check.totals->largest_error,
          .largest_bound = tally.largest_bound,
          .worst_share = tally.worst_share,
          .count = check.count,
          .norm = std::sqrt(check.bands->squares)};
}

audit::Dependence DependenceOf(const Check& check, const Tensor& result) {
  if (check.dy == nullptr) return {};
  std::vector<double> energies(result.shape(0));
  for (size_t k = 0; k < energies.size(); ++k) energies[k] = check.dy[k].squares;
  audit::Dependence dependence{audit::CopiesOfAChannel(std::move(energies))};
  if (check.gain != nullptr) {
    dependence.along = check.gain->along;
    dependence.typical = std::sqrt(check.gain->typical);
  }
  return dependence;
}

}  // namespace

OperationChecks::OperationChecks(Workspace& workspace, const Subject& subject,
                                 const std::vector<Attempt>& attempts)
    : subject_(subject) {
  schedules_.emplace_back(workspace);
  for (const Attempt& attempt : attempts) {
    if (workspace.IsScratchFull()) {
      schedules_.back().Seal();
      schedules_.emplace_back(workspace);
    }
    Plan(attempt);
  }
  schedules_.back().Seal();
}

void OperationChecks::Plan(Attempt attempt) {
  std::optional<audit::EvidenceOn<Operand>> evidence = EvidenceOf(subject_, attempt.operation);
  if (!evidence) return;
  const std::vector<audit::Method> methods =
      audit::MethodsOf(subject_.manifest, attempt.operation, subject_.in_full);
  while (attempt.tried < std::ssize(methods)) {
    const audit::Method& method = methods[attempt.tried++];
    evidence->rounding = method.rounding;
    std::vector<audit::NarrowSums> narrow_sums(evidence->outputs.size());
    for (int output = 0; output < std::ssize(narrow_sums); ++output) {
      narrow_sums[output] =
          audit::NarrowSumsOf(subject_.manifest, attempt.operation, output, method.rounding);
    }
    // The chains of one opcode have the same kernels at the same stages.
    Planned planned{attempt, attempt.tried < std::ssize(methods), method.rounding,
                    PlanChecks(Chain(schedules_.back(), evidence->operation.opcode()), *evidence,
                               method.is_screen, std::move(narrow_sums))};
    if (planned.checks.empty()) continue;
    for (const Operand& output : evidence->outputs)
      planned.digests.push_back(DigestOf(Chain(schedules_.back(), kDigestLane), TableOf(output)));
    planned_.push_back(std::move(planned));
    return;
  }
}

bool OperationChecks::HasUsableInputs(const Operation& operation) const {
  const bool takes_infinities =
      operation.opcode() == REGION ||
      (subject_.manifest.plan().allows_infinities() && audit::RuleOf(operation).takes_infinities);
  return std::ranges::all_of(operation.inputs(), [&](TensorId id) {
    const Flaws& flaws = *subject_.tables[id].flaws;
    return flaws.has_nan == 0 && (flaws.has_infinity == 0 || takes_infinities);
  });
}

std::optional<audit::Assessment> OperationChecks::PassOf(const Planned& planned,
                                                         const Check& check) const {
  const Program& program = subject_.manifest.program();
  const int index = planned.attempt.operation;
  const Tensor& result = program.tensors(program.operations(index).outputs(check.output));
  const int64_t size = ElementCount(ShapeOf(result));
  if (check.banding) {
    std::optional<audit::Evidence> on_host;
    if (subject_.on_host != nullptr && check.banding->is_of_filters) {
      on_host.emplace(audit::EvidenceOf(*subject_.on_host, index));
      on_host->rounding = planned.rounding;
    }
    return audit::PassByBands(*check.banding, BandTallyOf(check), size, planned.rounding,
                              on_host ? &*on_host : nullptr);
  }
  std::optional<audit::Assessment> pass = audit::PassOf(
      TallyOf(check), size, check.limits, DependenceOf(check, result), planned.rounding);
  // A region's bounds have the rounding of its results in them.
  if (!pass || !IsNarrow(result.type()) || program.operations(index).opcode() == REGION)
    return pass;
  const Totals& totals = *check.totals;
  return audit::WithPlainErrors(*pass, result.type(), size,
                                {totals.plain_errors, totals.plain_exacts, totals.largest_plain});
}

std::optional<std::vector<audit::Assessment>> OperationChecks::Conclude(
    const Planned& planned) const {
  std::vector<audit::Assessment> passes;
  for (const Check& check : planned.checks) {
    std::optional<audit::Assessment> pass = PassOf(planned, check);
    if (!pass) return std::nullopt;
    pass->output = check.output;
    pass->fingerprint = planned.digests[check.output]->sum;
    pass->on_gpu = true;
    passes.push_back(*std::move(pass));
  }
  return passes;
}

absl::StatusOr<OperationChecks::Outcome> OperationChecks::Run() const {
  for (const Schedule& schedule : schedules_) RETURN_IF_ERROR(schedule.Run());
  Outcome outcome;
  for (const Planned& planned : planned_) {
    const int index = planned.attempt.operation;
    if (!HasUsableInputs(subject_.manifest.program().operations(index))) continue;
    if (auto passed = Conclude(planned)) {
      outcome.passes[index] = *std::move(passed);
    } else if (planned.has_further_method) {
      outcome.undecided.push_back(planned.attempt);
    }
  }
  return outcome;
}

absl::StatusOr<Passes> PassByAnyMethod(Workspace& workspace, const Subject& subject,
                                       std::vector<Attempt> attempts) {
  Passes passes;
  while (!attempts.empty()) {
    ASSIGN_OR_RETURN(OperationChecks::Outcome outcome,
                     OperationChecks(workspace, subject, attempts).Run());
    passes.merge(outcome.passes);
    attempts = std::move(outcome.undecided);
  }
  return passes;
}

}  // namespace zooparity::gpu_audit
