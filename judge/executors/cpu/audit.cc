#include "judge/executors/cpu/audit.h"

#include <algorithm>
#include <cmath>

#include "core/program/region.h"
#include "judge/bounds/storage.h"
#include "judge/executors/cpu/alike_terms.h"
#include "judge/executors/cpu/early_rounding.h"
#include "judge/executors/cpu/narrow_intermediates.h"
#include "judge/executors/cpu/own_sums.h"
#include "judge/executors/cpu/region.h"
#include "judge/executors/cpu/rules.h"
#include "judge/executors/cpu/witness.h"

namespace zooparity::audit {
namespace {

// Rounding factors to 10 bits gives an error of about 3e-4; one far below that has another cause.
constexpr double kLeastTf32Error = 3e-5;

bool IsFinite(const Recorded& tensor) {
  return std::ranges::all_of(tensor.values(), [](double value) { return std::isfinite(value); });
}

bool HasNan(const Recorded& tensor) {
  return std::ranges::any_of(tensor.values(), [](double value) { return std::isnan(value); });
}

// A result that should not be finite, and is not, is right; but it would spoil every norm.
Recorded SetAsideInfinities(const Rounding& rounding, const Recorded& output,
                            Expectation& expected) {
  expected.MakeWhole(output);
  // The copy is in fp64, and no longer tells how the result was stored.
  if (IsNarrow(output.type())) expected = AllowingForStorage(output, std::move(expected));
  Values recorded = output.values();
  const NumberFormat& format = FormatOf(output.type());
  const double largest =
      format.is_float() ? std::min(rounding.largest, format.largest) : rounding.largest;
  for (int64_t i = 0; i < std::ssize(recorded); ++i) {
    const double exact = expected.exact[i];
    if (std::abs(exact) < largest) continue;
    const bool has_overflowed = std::isinf(recorded[i]) && recorded[i] * exact > 0;
    if (exact == recorded[i] || has_overflowed ||
        (!std::isfinite(exact) && !std::isfinite(recorded[i]))) {
      recorded[i] = 0;
      expected.Set(i, {0, 0});
    } else if (std::isinf(exact)) {
      expected.Set(i, {std::copysign(largest / 2, exact), 0});
    }
  }
  return {output.shape(), std::move(recorded)};
}

std::vector<Assessment> WithoutRule(const Operation& operation) {
  std::vector<Assessment> assessments = Unchecked(operation);
  for (Assessment& assessment : assessments) {
    assessment.has_no_rule = true;
    assessment.unchecked_reason = operation.attributes().reason();
  }
  return assessments;
}

// The transform that a convolution of this window could have used.
Algorithm LikelyTransform(const Operation& operation) {
  const auto [rows, columns, depth] = Slides::Of(operation);
  const bool is_small =
      rows.span() * columns.span() > 1 && std::max(rows.span(), columns.span()) <= 5;
  return is_small && rows.stride * columns.stride == 1 ? ALGORITHM_WINOGRAD : ALGORITHM_FFT;
}

bool HasOnlyIntegers(const Program& program, const Operation& operation) {
  const auto is_float = [&](TensorId id) {
    return FormatOf(program.tensors(id).type()).is_float();
  };
  return std::ranges::none_of(operation.inputs(), is_float) &&
         std::ranges::none_of(operation.outputs(), is_float);
}

// Arithmetic on integers alone is exact, whatever its implementation says.
Formats StatedFormats(const Manifest& manifest, int index) {
  return HasOnlyIntegers(manifest.program(), manifest.program().operations(index))
             ? FormatsOf(v1::PRECISION_INTEGER)
             : manifest.plan().implementations(index).formats();
}

// Takes away the bounds, which are in the judge's own unit. Returns false if one reaches 1, since a
// value on the way to that element may then have been too large for fp64 to hold.
bool MakeExact(const Recorded& output, Expectation& expected) {
  expected.MakeWhole(output);
  if (!std::ranges::all_of(expected.bound, [](double bound) { return bound < 1; })) return false;
  std::ranges::fill(expected.bound, 0);
  return true;
}

std::vector<Assessment> AssessAll(const Recording& recording, int index, const Evidence& evidence,
                                  const Options& options) {
  const Operation& operation = evidence.operation;
  std::vector<Assessment> assessments;
  for (Expectation& expected : ExpectationsOf(evidence, options.shared_sums)) {
    Recorded output = evidence.outputs[expected.output];
    if (HasOnlyIntegers(recording.program(), operation) && !MakeExact(output, expected))
      return WithoutRule(operation);
    if (const NarrowSums sums =
            NarrowSumsOf(recording.manifest(), index, expected.output, evidence.rounding);
        sums.applies() && !HasOnlyIntegers(recording.program(), operation))
      AllowNarrowIntermediates(evidence, sums, expected);
    Assessment& assessment = assessments.emplace_back(Assess(output, expected, evidence.rounding));
    const bool is_plain = assessment.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND;
    if (!is_plain && recording.plan().allows_infinities() && RuleOf(operation).takes_infinities) {
      const uint64_t fingerprint = assessment.fingerprint;
      output = SetAsideInfinities(evidence.rounding, output, expected);
      assessment = Assess(output, expected, evidence.rounding);
      assessment.fingerprint = fingerprint;
    }
    if (!assessment.IsFault()) continue;
    expected.MakeWhole(output);
    if (std::optional<Assessment> explained = AllowingForAlikeTerms(evidence, expected)) {
      assessment = *std::move(explained);
      continue;
    }
    assessment.pattern = FindPattern(output, recording.tensor(operation.outputs(expected.output)),
                                     expected, evidence.rounding);
    if (std::optional<Assessment> observed = AsRoundedEarly(evidence, expected, assessment)) {
      if (!options.strict_sums) assessment = *std::move(observed);
      assessment.pattern.kind = v1::ERROR_PATTERN_NARROWER_FORMAT;
      assessment.pattern.narrow_result = true;
    }
  }
  BlameOwnSums(recording.program(), evidence, assessments);
  return assessments;
}

// A constant factor or a few bad elements may be small enough to pass as TF32, but are not TF32.
bool LooksLikeTf32(const Assessment& first, Algorithm algorithm, Evidence& evidence) {
  if (first.pattern.kind != v1::ERROR_PATTERN_SCATTERED || evidence.rounding.product_unit != 0 ||
      IsNarrow(evidence.inputs[0].type()))
    return false;
  evidence.rounding = Rounding::Of(v1::PRECISION_TF32, algorithm);
  const Assessment relaxed =
      Assess(evidence.outputs[first.output], ExpectationsOf(evidence).front(), evidence.rounding);
  return relaxed.outcome == v1::AUDIT_OUTCOME_WITHIN_BOUND &&
         relaxed.relative_error > kLeastTf32Error;
}

}  // namespace

Evidence EvidenceOf(const Recording& recording, int index) {
  const Operation& operation = recording.program().operations(index);
  const Implementation& implementation = recording.plan().implementations(index);
  Evidence evidence{operation, Rounding::Of(StatedFormats(recording.manifest(), index),
                                            implementation.algorithm())};
  for (const TensorId id : operation.inputs()) evidence.inputs.emplace_back(recording, id);
  for (const TensorId id : operation.outputs()) evidence.outputs.emplace_back(recording, id);
  return evidence;
}

std::vector<Method> MethodsOf(const Manifest& manifest, int index, bool in_full) {
  const Program& program = manifest.program();
  const Operation& operation = program.operations(index);
  const Implementation& implementation = manifest.plan().implementations(index);
  const DataType result = program.tensors(operation.outputs(0)).type();
  std::vector<Algorithm> algorithms = {implementation.algorithm()};
  if (algorithms[0] == ALGORITHM_UNSTATED) algorithms.push_back(LikelyTransform(operation));
  std::vector<Method> methods;
  for (const bool is_screen : {true, false}) {
    if (is_screen && in_full) continue;
    for (const Algorithm algorithm : algorithms) {
      Rounding rounding = Rounding::Of(StatedFormats(manifest, index), algorithm);
      if (!is_screen && implementation.narrow_roundings() > 0 && IsNarrow(result))
        rounding.narrow_unit = FormatOf(result).unit();
      methods.push_back({is_screen, algorithm, rounding});
    }
  }
  return methods;
}

std::vector<Assessment> AuditOperation(const Recording& recording, int index,
                                       const Options& options) {
  const Operation& operation = recording.program().operations(index);
  if (operation.opcode() == WITNESSED) return {AssessWitnessed(recording, operation)};
  if (operation.opcode() == REGION) return AssessRegion(recording, EvidenceOf(recording, index));
  if (RuleOf(operation).expect == nullptr) return WithoutRule(operation);
  Evidence evidence = EvidenceOf(recording, index);
  if (!std::ranges::all_of(evidence.inputs, IsReadExactly)) return WithoutRule(operation);
  if (!options.inputs_are_finite && !std::ranges::all_of(evidence.inputs, IsFinite)) {
    // A copy may be of memory that was never written.
    const bool is_copy = operation.attributes().formula() == "x0";
    if (!recording.plan().allows_infinities() ||
        (!is_copy && std::ranges::any_of(evidence.inputs, HasNan)))
      return Unchecked(operation);
    if (!RuleOf(operation).takes_infinities) return WithoutRule(operation);
  }

  std::vector<Assessment> assessments;
  Algorithm algorithm{};
  for (const Method& method : MethodsOf(recording.manifest(), index, options.in_full)) {
    evidence.rounding = method.rounding;
    algorithm = method.algorithm;
    if (method.is_screen) {
      const NarrowSums sums = NarrowSumsOf(recording.manifest(), index, 0, method.rounding);
      if (auto passed = Screen(evidence, sums)) return *std::move(passed);
      continue;
    }
    assessments = AssessAll(recording, index, evidence, options);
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
  if (operation.opcode() == OPAQUE) return 0;
  // An output is held as recorded, as exact values and as bounds, with one more copy to work in.
  // A region also holds a value and a bound for each element inside it.
  int64_t elements = 2 * PeakElements(operation.attributes().region());
  for (const TensorId id : operation.inputs())
    elements += ElementCount(ShapeOf(program.tensors(id)));
  for (const TensorId id : operation.outputs())
    elements += 4 * ElementCount(ShapeOf(program.tensors(id)));
  return elements * int64_t{sizeof(double)};
}

}  // namespace zooparity::audit
