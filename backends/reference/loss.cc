#include <algorithm>
#include <cmath>

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void CrossEntropy(const Call& call) {
  const Input& logits = call.inputs[0];
  const Output &log_probabilities = call.outputs[0], &loss = call.outputs[1];
  const int64_t batch = logits.shape.n, classes = logits.shape.c;
  for (int64_t n = 0; n < batch; ++n) {
    const double largest = std::ranges::max(std::span(&logits(n, 0), classes));
    double sum = 0;
    for (int64_t c = 0; c < classes; ++c) sum += std::exp(logits(n, c) - largest);
    for (int64_t c = 0; c < classes; ++c) {
      log_probabilities(n, c) = logits(n, c) - largest - std::log(sum);
    }
    loss[0] -= log_probabilities(n, call.labels[n]) / static_cast<double>(batch);
  }
}

void CrossEntropyBackward(const Call& call) {
  const Input& log_probabilities = call.inputs[0];
  const int64_t batch = log_probabilities.shape.n, classes = log_probabilities.shape.c;
  for (int64_t n = 0; n < batch; ++n) {
    for (int64_t c = 0; c < classes; ++c) {
      const double target = c == call.labels[n] ? 1 : 0;
      call.outputs[0](n, c) =
          (std::exp(log_probabilities(n, c)) - target) / static_cast<double>(batch);
    }
  }
}

}  // namespace

void AddLosses(Table& table) {
  table.Add(CROSS_ENTROPY, CrossEntropy);
  table.Add(CROSS_ENTROPY_BACKWARD, CrossEntropyBackward);
}

}  // namespace zooparity::reference
