#include "judge/executors/cpu/narrow_intermediates.h"

#include <algorithm>
#include <cmath>

#include "core/program/formats.h"

namespace zooparity::audit {
namespace {

// One rounding has an RMS error of 0.4 units. So 16 of them use half of the limit on the norm, and
// an element's limit is 10 deviations away. Equal terms all round the same way, so the error of a
// longer sum grows with their number, and not with its root.
constexpr Limits kNarrowSums = {3, 8};
constexpr double kRoundingsPerUnit = 16;
// A sum that stalls in 16 bits is a fault, however many terms it has.
constexpr double kMostUnits = 12;
// Short sums have constants of about this size in their bounds.
constexpr double kLeastTerms = 64;

// For a plain sum: the root of each element's squared terms. Its partial sums are about that large
// even if the terms cancel. Zeros for any other operation.
Values RootsOfSquaredTerms(const Evidence& evidence, const Recorded& output) {
  const Operation& operation = evidence.operation;
  Values roots(output.size());
  // The other factor of gamma's gradient is normalised.
  const bool is_of_gamma = operation.opcode() == NORMALIZE_BACKWARD_SCALE;
  if (!is_of_gamma &&
      (operation.opcode() != FORMULA_SUM || operation.attributes().formula() != "x0"))
    return roots;
  const Recorded& terms = evidence.inputs[is_of_gamma ? 1 : 0];
  const Nchw &all = terms.shape(), &kept = output.shape();
  for (int64_t i = 0; i < terms.size(); ++i) {
    roots[kept.Index(i / all.pixels() / all.c % kept.n, i / all.pixels() % all.c % kept.c,
                     i / all.w % all.h % kept.h, i % all.w % kept.w)] += terms[i] * terms[i];
  }
  for (double& root : roots) root = std::sqrt(root);
  return roots;
}

}  // namespace

void AllowNarrowIntermediates(const Evidence& evidence, DataType inner, int roundings, double cost,
                              Expectation& expected) {
  const Recorded& output = evidence.outputs[expected.output];
  const Values roots = RootsOfSquaredTerms(evidence, output);
  expected.MakeWhole(output);
  const NumberFormat& format = FormatOf(inner);
  double squares = 0, count = 0;
  for (const double exact : expected.exact) {
    if (exact == 0 || !std::isfinite(exact)) continue;
    squares += exact * exact;
    ++count;
  }
  const double rms = std::sqrt(Share(squares, count)),
               terms = std::max(cost / static_cast<double>(output.size()), kLeastTerms),
               units = std::clamp(roundings / kRoundingsPerUnit, 1.0, kMostUnits),
               widening = std::max(1.0, expected.limits.element / kNarrowSums.element);
  for (int64_t i = 0; i < output.size(); ++i) {
    // A bound is from 1 to `terms` units of the partial sums. Those are about as large as the
    // results, unless the terms cancel in all of them.
    const double most = expected.bound[i] / evidence.rounding.unit,
                 partial = std::max(roots[i], std::clamp(std::max(std::abs(expected.exact[i]), rms),
                                                         most / terms, most));
    expected.bound[i] =
        widening * expected.bound[i] + units * (format.unit() * partial + format.StepAt(0));
  }
  expected.limits = kNarrowSums;
  expected.independent_group = 0;
}

}  // namespace zooparity::audit
