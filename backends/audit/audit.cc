#include "backends/audit/audit.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>

namespace zooparity::audit {
namespace {

// Rounding factors to 10 bits gives an error of about 3e-4; one far below that has another cause.
constexpr double kLeastTf32Error = 3e-5;

const Rules& AllRules() {
  static const Rules* const rules = [] {
    auto* all = new Rules;
    for (const auto add :
         {AddActivations, AddBatchNorm, AddBroadcasts, AddConvolutions, AddLosses, AddLrn,
          AddMatrixProducts, AddMovements, AddPooling, AddResampling, AddSoftmax, AddSums}) {
      add(*all);
    }
    return all;
  }();
  return *rules;
}

Recorded Read(const Recording& recording, TensorId id) {
  return {Nchw(ShapeOf(recording.tensor(id))), recording.View(id).Read()};
}

bool IsFinite(const Recorded& tensor) {
  return std::ranges::all_of(tensor.values, [](double value) { return std::isfinite(value); });
}

}  // namespace

std::vector<Assessment> AuditOperation(const Recording& recording, int index) {
  const Operation& operation = recording.program().operations(index);
  const auto rule = AllRules().find(operation.opcode());
  const Implementation& implementation = recording.plan().implementations(index);
  Evidence evidence{operation,
                    Rounding::Of(implementation.precision(), implementation.algorithm())};
  for (const TensorId id : operation.inputs()) evidence.inputs.push_back(Read(recording, id));
  if (rule == AllRules().end() || !std::ranges::all_of(evidence.inputs, IsFinite)) {
    return Unchecked(operation);
  }
  for (const TensorId id : operation.outputs()) evidence.outputs.push_back(Read(recording, id));

  std::vector<Assessment> assessments;
  for (const Expectation& expected : rule->second(evidence)) {
    const Values& values = evidence.outputs[expected.output].values;
    Assessment& assessment = assessments.emplace_back(Assess(values, expected, evidence.rounding));
    assessment.fingerprint = XXH3_64bits(values.data(), values.size() * sizeof(double));
    if (!assessment.IsFault()) continue;
    assessment.pattern = FindPattern(values, recording.tensor(operation.outputs(expected.output)),
                                     expected, evidence.rounding);
  }

  // A constant factor or a few bad elements may be small enough to pass as TF32, but are not TF32.
  Assessment& first = assessments.front();
  if (first.pattern.kind == v1::ERROR_PATTERN_SCATTERED && evidence.rounding.product_unit == 0) {
    evidence.rounding = Rounding::Of(v1::PRECISION_TF32, implementation.algorithm());
    const Assessment relaxed = Assess(evidence.outputs[first.output].values,
                                      rule->second(evidence).front(), evidence.rounding);
    if (relaxed.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND &&
        relaxed.relative_error > kLeastTf32Error) {
      first.pattern.kind = v1::ERROR_PATTERN_NARROWER_FORMAT;
    }
  }
  return assessments;
}

std::vector<Assessment> Unchecked(const Operation& operation) {
  std::vector<Assessment> assessments(operation.outputs_size());
  for (int output = 0; output < operation.outputs_size(); ++output)
    assessments[output].output = output;
  return assessments;
}

int64_t AuditBytes(const Program& program, const Operation& operation) {
  // An output is held as recorded, as exact values and as bounds, with one more copy to work in.
  int64_t elements = 0;
  for (const TensorId id : operation.inputs())
    elements += ElementCount(ShapeOf(program.tensors(id)));
  for (const TensorId id : operation.outputs())
    elements += 4 * ElementCount(ShapeOf(program.tensors(id)));
  return elements * int64_t{sizeof(double)};
}

}  // namespace zooparity::audit
