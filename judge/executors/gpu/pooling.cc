#include "judge/bounds/elements.h"
#include "judge/executors/gpu/checks.h"

namespace zooparity::gpu_audit {
namespace {

// The row of x that has a window's first maximum.
ZOOPARITY_HOST_DEVICE int FirstMaximum(const Table& x, const Windows& windows, int y_row, int c) {
  int first = -1;
  windows.ForEachUnder(y_row, [&](int x_row, int /*tap*/) {
    if (first < 0 || x(x_row, c) > x(first, c)) first = x_row;
  });
  return first;
}

}  // namespace

Checks MaxPool(Chain chain, const Evidence& evidence) {
  const Table x = evidence.inputs[0];
  const Windows windows = evidence.windows;
  const double tiny = evidence.rounding.tiny;
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    return BoundedValue{x(FirstMaximum(x, windows, row, c), c), tiny};
  })};
}

// Like the host's screen, it passes only the choice of each window's first maximum.
Checks MaxPoolBackward(Chain chain, const Evidence& evidence) {
  const Table x = evidence.inputs[0], dy = evidence.inputs[2];
  const Windows windows = evidence.windows;
  const Rounding rounding = evidence.rounding;
  const double overlap = evidence.overlap;
  const int* const choices = chain.Map<int>(dy.size(), [=] ZOOPARITY_KERNEL(int i) {
    return FirstMaximum(x, windows, i / dy.c, i % dy.c);
  });
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    BoundedValue sum{};
    windows.ForEachOver(row, [&](int y_row, int /*tap*/) {
      if (choices[y_row * dy.c + c] == row)
        sum += audit::PooledGradient(dy(y_row, c), overlap, rounding);
    });
    return sum;
  })};
}

Checks AveragePool(Chain chain, const Evidence& evidence) {
  const Table x = evidence.inputs[0];
  const Windows windows = evidence.windows;
  const Rounding rounding = evidence.rounding;
  const double* const divisors = chain.Constant(evidence.divisors);
  const int pixels = evidence.outputs[0].pixels();
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    double sum = 0, magnitudes = 0;
    windows.ForEachUnder(row, [&](int x_row, int /*tap*/) {
      sum += x(x_row, c);
      magnitudes += std::abs(x(x_row, c));
    });
    return audit::AverageValue(sum, magnitudes, divisors[row % pixels], rounding);
  })};
}

Checks AveragePoolBackward(Chain chain, const Evidence& evidence) {
  const Table dy = evidence.inputs[2];
  const Windows windows = evidence.windows;
  const Rounding rounding = evidence.rounding;
  const double roundings = evidence.overlap + 1;
  const double* const divisors = chain.Constant(evidence.divisors);
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    BoundedValue sum{};
    windows.ForEachOver(row, [&](int y_row, int /*tap*/) {
      sum +=
          audit::PooledGradient(dy(y_row, c) / divisors[y_row % dy.pixels()], roundings, rounding);
    });
    return sum;
  })};
}

}  // namespace zooparity::gpu_audit
