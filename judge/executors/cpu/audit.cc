#include "judge/executors/cpu/audit.h"

#include <algorithm>
#include <cmath>

#include "judge/bounds/storage.h"
#include "judge/rules/early_rounding.h"
#include "judge/rules/rules.h"
#include "judge/rules/screens.h"

namespace zooparity::audit {
namespace {

// Rounding factors to 10 bits gives an error of about 3e-4; one far below that has another cause.
constexpr double kLeastTf32Error = 3e-5;

const Rules& AllRules() {
  static const Rules* const rules = [] {
    auto* all = new Rules;
    for (const auto add :
         {AddActivations, AddAttention, AddBatchNorm, AddBroadcasts, AddConvolutions, AddFormulas,
          AddFusions, AddLosses, AddLrn, AddMatrixProducts, AddMovements, AddNormalizations,
          AddPooling, AddResampling, AddSoftmax, AddSums}) {
      add(*all);
    }
    return all;
  }();
  return *rules;
}

bool IsFinite(const Recorded& tensor) {
  return std::ranges::all_of(tensor.values(), [](double value) { return std::isfinite(value); });
}

bool HasNan(const Recorded& tensor) {
  return std::ranges::any_of(tensor.values(), [](double value) { return std::isnan(value); });
}

// Frameworks mask with infinities, and these rules say what becomes of one.
bool TakesInfinities(Opcode opcode) {
  return opcode == FORMULA || opcode == SOFTMAX || opcode == LOG_SOFTMAX || opcode == ATTENTION ||
         opcode == ATTENTION_BACKWARD;
}

// A result that should not be finite, and is not, is right; but it would spoil every norm.
Recorded SetAsideInfinities(const Rounding& rounding, const Recorded& output,
                            Expectation& expected) {
  expected.MakeWhole(output);
  Values recorded = output.values();
  for (int64_t i = 0; i < std::ssize(recorded); ++i) {
    const double exact = expected.exact[i];
    if (std::abs(exact) < rounding.largest) continue;
    if (exact == recorded[i] || (!std::isfinite(exact) && !std::isfinite(recorded[i]))) {
      recorded[i] = 0;
      expected.Set(i, {0, 0});
    } else if (std::isinf(exact)) {
      expected.Set(i, {std::copysign(rounding.largest / 2, exact), 0});
    }
  }
  return {output.shape(), std::move(recorded)};
}

std::vector<Assessment> WithoutRule(const Operation& operation) {
  std::vector<Assessment> assessments = Unchecked(operation);
  for (Assessment& assessment : assessments) assessment.has_no_rule = true;
  return assessments;
}

// The transform that a convolution of this window could have used.
Algorithm LikelyTransform(const Operation& operation) {
  const auto [rows, columns] = Slides::Of(operation);
  const bool is_small =
      rows.span() * columns.span() > 1 && std::max(rows.span(), columns.span()) <= 5;
  return is_small && rows.stride * columns.stride == 1 ? ALGORITHM_WINOGRAD : ALGORITHM_FFT;
}

Screening Screen(const Evidence& evidence) {
  // In a sum of elements, the rounding of each to 16 bits would hide all else.
  if (!FormatOf(evidence.outputs[0].type()).is_float()) return std::nullopt;
  if (IsNarrow(evidence.outputs[0].type()) && evidence.operation.opcode() != MAX_POOL_BACKWARD)
    return std::nullopt;
  switch (evidence.operation.opcode()) {
    case CONVOLUTION:
    case DENSE:
      return ScreenForward(evidence);
    case CONVOLUTION_BACKWARD_DATA:
    case DENSE_BACKWARD_DATA:
    case TRANSPOSED_CONVOLUTION:
      return ScreenBackwardData(evidence);
    case CONVOLUTION_BACKWARD_WEIGHTS:
    case DENSE_BACKWARD_WEIGHTS:
      return ScreenBackwardWeights(evidence);
    case MATRIX_PRODUCT:
    case MATRIX_PRODUCT_ADD:
      return ScreenMatrixProduct(evidence);
    case MAX_POOL_BACKWARD:
      return ScreenMaxPoolBackward(evidence);
    default:
      return std::nullopt;
  }
}

std::vector<Assessment> AssessAll(const Recording& recording, const Evidence& evidence,
                                  bool strict_sums) {
  const Operation& operation = evidence.operation;
  std::vector<Assessment> assessments;
  for (Expectation& expected : AllRules().at(operation.opcode())(evidence)) {
    Recorded output = evidence.outputs[expected.output];
    Assessment& assessment = assessments.emplace_back(Assess(output, expected, evidence.rounding));
    const bool is_plain = assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND;
    if (!is_plain && recording.plan().allows_infinities() && TakesInfinities(operation.opcode())) {
      const uint64_t fingerprint = assessment.fingerprint;
      output = SetAsideInfinities(evidence.rounding, output, expected);
      assessment = Assess(output, expected, evidence.rounding);
      assessment.fingerprint = fingerprint;
    }
    if (!assessment.IsFault()) continue;
    expected.MakeWhole(output);
    assessment.pattern = FindPattern(output, recording.tensor(operation.outputs(expected.output)),
                                     expected, evidence.rounding);
    if (std::optional<Assessment> observed = AsRoundedEarly(evidence, expected, assessment)) {
      if (!strict_sums) assessment = *std::move(observed);
      assessment.pattern.kind = v1::ERROR_PATTERN_NARROWER_FORMAT;
      assessment.pattern.narrow_result = true;
    }
  }
  return assessments;
}

// A constant factor or a few bad elements may be small enough to pass as TF32, but are not TF32.
bool LooksLikeTf32(const Assessment& first, Algorithm algorithm, Evidence& evidence) {
  if (first.pattern.kind != v1::ERROR_PATTERN_SCATTERED || evidence.rounding.product_unit != 0 ||
      IsNarrow(evidence.inputs[0].type()))
    return false;
  evidence.rounding = Rounding::Of(v1::PRECISION_TF32, algorithm);
  const Assessment relaxed =
      Assess(evidence.outputs[first.output],
             AllRules().at(evidence.operation.opcode())(evidence).front(), evidence.rounding);
  return relaxed.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND &&
         relaxed.relative_error > kLeastTf32Error;
}

}  // namespace

Expectations ExpectationsOf(Opcode opcode, const Evidence& evidence) {
  return AllRules().at(opcode)(evidence);
}

Evidence EvidenceOf(const Recording& recording, int index) {
  const Operation& operation = recording.program().operations(index);
  const Implementation& implementation = recording.plan().implementations(index);
  Evidence evidence{operation, Rounding::Of(implementation.formats(), implementation.algorithm())};
  for (const TensorId id : operation.inputs()) evidence.inputs.emplace_back(recording, id);
  for (const TensorId id : operation.outputs()) evidence.outputs.emplace_back(recording, id);
  return evidence;
}

std::vector<Assessment> AuditOperation(const Recording& recording, int index,
                                       const Options& options) {
  const Operation& operation = recording.program().operations(index);
  if (!AllRules().contains(operation.opcode())) return WithoutRule(operation);
  const Implementation& implementation = recording.plan().implementations(index);
  Algorithm algorithm = implementation.algorithm();
  Evidence evidence = EvidenceOf(recording, index);
  evidence.shared_sums = options.shared_sums;
  if (!std::ranges::all_of(evidence.inputs, IsReadExactly)) return WithoutRule(operation);
  if (!options.inputs_are_finite && !std::ranges::all_of(evidence.inputs, IsFinite)) {
    // A copy may be of memory that was never written.
    const bool is_copy = operation.attributes().formula() == "x0";
    if (!recording.plan().allows_infinities() ||
        (!is_copy && std::ranges::any_of(evidence.inputs, HasNan)))
      return Unchecked(operation);
    if (!TakesInfinities(operation.opcode())) return WithoutRule(operation);
  }

  std::vector<Algorithm> candidates = {algorithm};
  if (algorithm == ALGORITHM_UNSTATED) candidates.push_back(LikelyTransform(operation));
  for (size_t i = 0; i < candidates.size() && !options.in_full; ++i) {
    evidence.rounding = Rounding::Of(implementation.formats(), candidates[i]);
    if (Screening passed = Screen(evidence)) return *std::move(passed);
  }
  std::vector<Assessment> assessments;
  for (const Algorithm candidate : candidates) {
    evidence.rounding = Rounding::Of(implementation.formats(), algorithm = candidate);
    assessments = AssessAll(recording, evidence, options.strict_sums);
    const Assessment& first = assessments.front();
    if (first.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND && !first.rounded_early) break;
  }
  if (LooksLikeTf32(assessments.front(), algorithm, evidence))
    assessments.front().pattern.kind = v1::ERROR_PATTERN_NARROWER_FORMAT;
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
  if (operation.opcode() == OPAQUE) return 0;
  int64_t elements = 0;
  for (const TensorId id : operation.inputs())
    elements += ElementCount(ShapeOf(program.tensors(id)));
  for (const TensorId id : operation.outputs())
    elements += 4 * ElementCount(ShapeOf(program.tensors(id)));
  return elements * int64_t{sizeof(double)};
}

}  // namespace zooparity::audit
