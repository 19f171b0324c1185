#include <cmath>

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void Normalize(const Call& call, std::span<const double> mean, std::span<const double> variance) {
  const Input &x = call.inputs[0], &gamma = call.inputs[1], &beta = call.inputs[2];
  const Output& y = call.outputs[0];
  for (int64_t c = 0; c < x.shape.c; ++c) {
    const double deviation = std::sqrt(variance[c] + call.operation.attributes().epsilon());
    x.shape.ForEachInChannel(
        c, [&](int64_t i) { y[i] = gamma[c] * (x[i] - mean[c]) / deviation + beta[c]; });
  }
}

void Training(const Call& call) {
  const Input& x = call.inputs[0];
  const Output &mean = call.outputs[1], &variance = call.outputs[2];
  const auto count = static_cast<double>(x.shape.n * x.shape.pixels());
  for (int64_t c = 0; c < x.shape.c; ++c) {
    x.shape.ForEachInChannel(c, [&](int64_t i) { mean[c] += x[i]; });
    mean[c] /= count;
    x.shape.ForEachInChannel(
        c, [&](int64_t i) { variance[c] += (x[i] - mean[c]) * (x[i] - mean[c]); });
    variance[c] /= count;
  }
  Normalize(call, mean.values, variance.values);
}

void Inference(const Call& call) { Normalize(call, call.inputs[3].values, call.inputs[4].values); }

void Backward(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[1], &gamma = call.inputs[2];
  const Input &mean = call.inputs[3], &variance = call.inputs[4];
  const Output &dx = call.outputs[0], &dgamma = call.outputs[1], &dbeta = call.outputs[2];
  const auto count = static_cast<double>(x.shape.n * x.shape.pixels());
  for (int64_t c = 0; c < x.shape.c; ++c) {
    const double deviation = std::sqrt(variance[c] + call.operation.attributes().epsilon());
    const auto normalized = [&](int64_t i) { return (x[i] - mean[c]) / deviation; };
    x.shape.ForEachInChannel(c, [&](int64_t i) {
      dgamma[c] += dy[i] * normalized(i);
      dbeta[c] += dy[i];
    });
    x.shape.ForEachInChannel(c, [&](int64_t i) {
      dx[i] = gamma[c] / deviation * (dy[i] - (dbeta[c] + normalized(i) * dgamma[c]) / count);
    });
  }
}

}  // namespace

void AddBatchNorm(Table& table) {
  table.Add(BATCH_NORM_TRAINING, Training);
  table.Add(BATCH_NORM_INFERENCE, Inference);
  table.Add(BATCH_NORM_BACKWARD, Backward);
}

}  // namespace zooparity::reference
