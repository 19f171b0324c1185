#include "backends/reference/families.h"
#include "core/program/axis_map.h"

namespace zooparity::reference {
namespace {

void Resample(const Call& call) {
  const Input& x = call.inputs[0];
  const Output& y = call.outputs[0];
  const Resampler resampler(call.operation, y.shape);
  for (int64_t k = 0; k < y.size(); ++k) {
    resampler.ForEachTerm(x.shape, k, [&](int64_t i, double weight) { y[k] += weight * x[i]; });
  }
}

}  // namespace

void AddResampling(Table& table) {
  table.Add(RESAMPLE, Resample);
  table.Add(RESAMPLE_BACKWARD, Resample);
}

}  // namespace zooparity::reference
