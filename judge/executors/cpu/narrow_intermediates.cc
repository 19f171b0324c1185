#include "judge/executors/cpu/narrow_intermediates.h"

#include <cmath>

#include "judge/executors/cpu/rules.h"

namespace zooparity::audit {
namespace {

// For each element of a plain sum. Zeros for any other operation.
Values RootsOfSquaredTerms(const Evidence& evidence, const Recorded& output) {
  Values roots(output.size());
  const std::optional<int> input = InputOfTerms(evidence.operation);
  if (!input) return roots;
  const Recorded& terms = evidence.inputs[*input];
  const Nchw &all = terms.shape(), &kept = output.shape();
  for (int64_t i = 0; i < terms.size(); ++i) {
    roots[kept.Index(i / all.pixels() / all.c % kept.n, i / all.pixels() % all.c % kept.c,
                     i / all.w % all.h % kept.h, i % all.w % kept.w)] += terms[i] * terms[i];
  }
  for (double& root : roots) root = std::sqrt(root);
  return roots;
}

}  // namespace

NarrowSums NarrowSumsOf(const Manifest& manifest, int index, int output, const Rounding& rounding) {
  const Program& program = manifest.program();
  const Operation& operation = program.operations(index);
  const Implementation& implementation = manifest.plan().implementations(index);
  const Tensor& result = program.tensors(operation.outputs(output));
  // Beside a 16-bit result, those in fp32 are statistics, which are held to fp32.
  const DataType inner = IsNarrow(program.tensors(operation.outputs(0)).type())
                             ? result.type()
                             : implementation.formats().storage();
  if (implementation.narrow_roundings() <= 0 || !IsNarrow(inner) ||
      RuleOf(operation).knows_narrow_unit)
    return {};
  return {inner, implementation.narrow_roundings(),
          CostOf(program, operation) / static_cast<double>(ElementCount(ShapeOf(result))),
          rounding};
}

void AllowNarrowIntermediates(const Evidence& evidence, const NarrowSums& sums,
                              Expectation& expected) {
  const Recorded& output = evidence.outputs[expected.output];
  const Values roots = RootsOfSquaredTerms(evidence, output);
  expected.MakeWhole(output);
  double squares = 0, count = 0;
  for (const double exact : expected.exact) {
    if (exact == 0 || !std::isfinite(exact)) continue;
    squares += exact * exact;
    ++count;
  }
  const double rms = std::sqrt(Share(squares, count));
  const NarrowSums widened = sums.From(expected.limits);
  for (int64_t i = 0; i < output.size(); ++i)
    expected.bound[i] = widened.Bound({expected.exact[i], expected.bound[i]}, rms, roots[i]);
  expected.limits = kNarrowSums;
  expected.independent_group = 0;
}

}  // namespace zooparity::audit
