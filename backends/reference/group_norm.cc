#include <cmath>

#include "backends/reference/families.h"

// Layer, RMS and group norm. The elements that share their statistics lie side by side in all.

namespace zooparity::reference {
namespace {

struct Groups {
  Groups(const Input& x, const Input& gamma, int64_t count)
      : length(x.size() / count), pixels(x.shape.w), scales(gamma.size()) {}

  // The place in gamma for an element of x.
  int64_t ScaleOf(int64_t index) const { return index / pixels % scales; }

  template <typename Visit>
  void ForEachIn(int64_t group, const Visit& visit) const {
    for (int64_t i = group * length; i < (group + 1) * length; ++i) visit(i, ScaleOf(i));
  }

  int64_t length, pixels, scales;
};

void Forward(const Call& call) {
  const Input &x = call.inputs[0], &gamma = call.inputs[1], &beta = call.inputs[2];
  const Output &y = call.outputs[0], &mean = call.outputs[1], &variance = call.outputs[2];
  const Groups groups(x, gamma, mean.size());
  const auto count = static_cast<double>(groups.length);
  for (int64_t g = 0; g < mean.size(); ++g) {
    groups.ForEachIn(g, [&](int64_t i, int64_t /*c*/) { mean[g] += x[i]; });
    mean[g] /= count;
    groups.ForEachIn(
        g, [&](int64_t i, int64_t /*c*/) { variance[g] += (x[i] - mean[g]) * (x[i] - mean[g]); });
    variance[g] /= count;
    const double deviation = std::sqrt(variance[g] + call.operation.attributes().epsilon());
    groups.ForEachIn(
        g, [&](int64_t i, int64_t c) { y[i] = gamma[c] * (x[i] - mean[g]) / deviation + beta[c]; });
  }
}

void Backward(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[1], &gamma = call.inputs[2];
  const Input &mean = call.inputs[3], &variance = call.inputs[4];
  const Output &dx = call.outputs[0], &dgamma = call.outputs[1], &dbeta = call.outputs[2];
  const Groups groups(x, gamma, mean.size());
  const auto count = static_cast<double>(groups.length);
  for (int64_t g = 0; g < mean.size(); ++g) {
    const double deviation = std::sqrt(variance[g] + call.operation.attributes().epsilon());
    const auto normalized = [&](int64_t i) { return (x[i] - mean[g]) / deviation; };
    double offset = 0, slope = 0;
    groups.ForEachIn(g, [&](int64_t i, int64_t c) {
      dgamma[c] += dy[i] * normalized(i);
      dbeta[c] += dy[i];
      offset += gamma[c] * dy[i];
      slope += gamma[c] * dy[i] * normalized(i);
    });
    groups.ForEachIn(g, [&](int64_t i, int64_t c) {
      dx[i] = (gamma[c] * dy[i] - (offset + normalized(i) * slope) / count) / deviation;
    });
  }
}

void RmsForward(const Call& call) {
  const Input &x = call.inputs[0], &gamma = call.inputs[1];
  const Output &y = call.outputs[0], &mean_square = call.outputs[1];
  const Groups rows(x, gamma, mean_square.size());
  for (int64_t g = 0; g < mean_square.size(); ++g) {
    rows.ForEachIn(g, [&](int64_t i, int64_t /*c*/) { mean_square[g] += x[i] * x[i]; });
    mean_square[g] /= static_cast<double>(rows.length);
    const double rms = std::sqrt(mean_square[g] + call.operation.attributes().epsilon());
    rows.ForEachIn(g, [&](int64_t i, int64_t c) { y[i] = gamma[c] * x[i] / rms; });
  }
}

void RmsBackward(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[1], &gamma = call.inputs[2],
              &mean_square = call.inputs[3];
  const Output &dx = call.outputs[0], &dgamma = call.outputs[1];
  const Groups rows(x, gamma, mean_square.size());
  for (int64_t g = 0; g < mean_square.size(); ++g) {
    const double rms = std::sqrt(mean_square[g] + call.operation.attributes().epsilon());
    double slope = 0;
    rows.ForEachIn(g, [&](int64_t i, int64_t c) {
      dgamma[c] += dy[i] * x[i] / rms;
      slope += gamma[c] * dy[i] * x[i] / rms;
    });
    slope /= static_cast<double>(rows.length);
    rows.ForEachIn(
        g, [&](int64_t i, int64_t c) { dx[i] = (gamma[c] * dy[i] - x[i] / rms * slope) / rms; });
  }
}

}  // namespace

void AddGroupNorms(Table& table) {
  table.Add(LAYER_NORM, Forward);
  table.Add(LAYER_NORM_BACKWARD, Backward);
  table.Add(RMS_NORM, RmsForward);
  table.Add(RMS_NORM_BACKWARD, RmsBackward);
  table.Add(GROUP_NORM, Forward);
  table.Add(GROUP_NORM_BACKWARD, Backward);
}

}  // namespace zooparity::reference
