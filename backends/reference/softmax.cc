#include <algorithm>
#include <cmath>

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void LogSoftmax(const Call& call) {
  const Input& x = call.inputs[0];
  x.shape.ForEachAcrossChannels([&](const Indices& row) {
    double largest = -INFINITY, sum = 0;
    for (const int64_t i : row) largest = std::max(largest, x[i]);
    for (const int64_t i : row) sum += std::exp(x[i] - largest);
    for (const int64_t i : row) call.outputs[0][i] = x[i] - largest - std::log(sum);
  });
}

void LogSoftmaxBackward(const Call& call) {
  const Input &y = call.inputs[0], &dy = call.inputs[1];
  y.shape.ForEachAcrossChannels([&](const Indices& row) {
    double sum = 0;
    for (const int64_t i : row) sum += dy[i];
    for (const int64_t i : row) call.outputs[0][i] = dy[i] - std::exp(y[i]) * sum;
  });
}

void Softmax(const Call& call) {
  LogSoftmax(call);
  for (double& y : call.outputs[0].values) y = std::exp(y);
}

void SoftmaxBackward(const Call& call) {
  const Input &y = call.inputs[0], &dy = call.inputs[1];
  y.shape.ForEachAcrossChannels([&](const Indices& row) {
    double sum = 0;
    for (const int64_t i : row) sum += y[i] * dy[i];
    for (const int64_t i : row) call.outputs[0][i] = y[i] * (dy[i] - sum);
  });
}

}  // namespace

void AddSoftmax(Table& table) {
  table.Add(SOFTMAX, Softmax);
  table.Add(SOFTMAX_BACKWARD, SoftmaxBackward);
  table.Add(LOG_SOFTMAX, LogSoftmax);
  table.Add(LOG_SOFTMAX_BACKWARD, LogSoftmaxBackward);
}

}  // namespace zooparity::reference
