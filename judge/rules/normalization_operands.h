#ifndef ZOOPARITY_JUDGE_RULES_NORMALIZATION_OPERANDS_H_
#define ZOOPARITY_JUDGE_RULES_NORMALIZATION_OPERANDS_H_

#include <algorithm>
#include <cmath>

#include "judge/rules/primitives.h"

// Normalisation has several spellings. BATCH_NORM_* has vectors, records the variance, and gives
// all its gradients in one operation. NORMALIZE* has operands with the axes of x, records the
// inverse of the deviation, and has an operation for each gradient. LAYER_NORM* and GROUP_NORM* are
// like the first, with the axes of the second. This reads any of them, by role.

namespace zooparity::audit::normalization {

// A kernel may fold the mean into the shift, so the terms are x and the mean, not their difference.
ZOOPARITY_HOST_DEVICE inline BoundedValue Normalized(double x, double mean, double scale,
                                                     double shift, const Rounding& rounding) {
  const double magnitude = std::abs(x) + std::abs(mean);
  return {scale * (x - mean) + shift,
          rounding.unit * (std::abs(scale) * magnitude + std::abs(shift)) +
              rounding.tiny * (1 + std::abs(scale) + magnitude)};
}

// Whether the table of operations gives the role as a vector with one element for each channel.
inline bool IsVector(const Operation& operation, Role role) {
  const auto is_such = [role](const OperandInfo& operand) {
    return operand.role == role && operand.axes[0] == 'c';
  };
  const OperationInfo& info = InfoOf(operation);
  return std::any_of(info.inputs.begin(), info.inputs.end(), is_such) ||
         std::any_of(info.outputs.begin(), info.outputs.end(), is_such);
}

// A parameter or a statistic with the axes of x, and length 1 along those that it is shared over.
template <typename E>
typename E::Operand Aligned(E& e, const EvidenceFor<E>& evidence, Role role) {
  return IsVector(evidence.operation, role) ? e.ByChannel(evidence[role]) : evidence[role];
}

template <typename Operand>
double TermsPerSum(const Operand& x, const Nchw& kept) {
  return static_cast<double>(x.size()) / static_cast<double>(ElementCount(kept.axes()));
}

// Factors in row-major order, in a shape that has the axes of x.
struct Factors {
  int64_t size() const { return ElementCount(shape.axes()); }

  const double* values;
  Nchw shape;
};

template <typename E>
Factors FactorsOf(E& e, const typename E::Operand& operand) {
  const auto elements = e.Elements(operand);
  return {Map<double>(e, operand.size(), [=] ZOOPARITY_KERNEL(int64_t j) { return elements[j]; }),
          operand.shape()};
}

// cuDNN's layer, RMS and group norms give only the inverse of the deviation, from which a side
// recovers the variance. So it gets the room that a recorded inverse has: 2 units, doubled by the
// square.
ZOOPARITY_HOST_DEVICE inline BoundedValue AsRecovered(BoundedValue variance, double epsilon,
                                                      double unit) {
  return {variance.exact, variance.bound + 4 * unit * (variance.exact + epsilon)};
}

template <typename Operand>
bool RecordsVariance(const EvidenceOn<Operand>& evidence) {
  return evidence.HasInput(Role::kVariance) || evidence.HasOutput(Role::kVariance);
}

// From whichever the side recorded: the variance, or the inverse of the deviation itself.
template <typename E>
Factors InverseDeviations(E& e, const EvidenceFor<E>& evidence) {
  if (!RecordsVariance(evidence))
    return FactorsOf(e, Aligned(e, evidence, Role::kInverseDeviation));
  const typename E::Operand variance = Aligned(e, evidence, Role::kVariance);
  const auto variances = e.Elements(variance);
  const double epsilon = evidence.attributes().epsilon();
  return {Map<double>(
              e, variance.size(),
              [=] ZOOPARITY_KERNEL(int64_t j) { return 1 / std::sqrt(variances[j] + epsilon); }),
          variance.shape()};
}

}  // namespace zooparity::audit::normalization

#endif  // ZOOPARITY_JUDGE_RULES_NORMALIZATION_OPERANDS_H_
