#include "judge/rules/resample.h"

#include <cmath>

#include "core/program/axis_map.h"
#include "judge/bounds/expectation.h"

namespace zooparity::audit::resample {
namespace {

// The weights of four axes are each rounded, and multiplied together and by the input.
constexpr double kWeightUnits = 8;

}  // namespace

Expectations Resample(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Rounding& rounding = evidence.rounding;
  const Resampler resampler(evidence.operation, evidence.outputs[0].shape());
  // Padding and cropping copy, and are exact. Where an operation interpolates, even what is a copy
  // at the edge may be two shares of one element.
  const bool is_weighted = !IsUnweighted(evidence.operation);
  const double weight_error = std::abs(evidence.operation.attributes().weight_error());
  Expectation y(evidence, 0, kWorstCase);
  for (int64_t k = 0; k < evidence.outputs[0].size(); ++k) {
    double sum = 0, magnitude = 0, unweighted = 0, terms = 0;

    resampler.ForEachTerm(x.shape(), k, [&](int64_t i, double weight) {
      sum += weight * x[i];
      magnitude += std::abs(weight * x[i]);
      unweighted += std::abs(x[i]);
      terms += 1;
    });

    const double units = terms - 1 + (is_weighted ? kWeightUnits : 0);
    y.Set(k, {sum, rounding.unit * units * magnitude + weight_error * unweighted +
                       terms * rounding.tiny});
  }
  return Only(std::move(y));
}

}  // namespace zooparity::audit::resample
