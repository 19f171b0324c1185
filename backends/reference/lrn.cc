#include <algorithm>
#include <cmath>

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

// Calls visit(index) for the elements in the window round element `center`.
template <typename Visit>
void ForEachNeighbor(const Nchw& shape, const Lrn& lrn, int64_t center, const Visit& visit) {
  const int64_t channel = center / shape.pixels() % shape.c, half = lrn.size() / 2;
  for (int64_t c = std::max<int64_t>(channel - half, 0); c <= std::min(channel + half, shape.c - 1);
       ++c) {
    visit(center + (c - channel) * shape.pixels());
  }
}

double Base(const Input& x, const Lrn& lrn, int64_t center) {
  double squares = 0;
  ForEachNeighbor(x.shape, lrn, center, [&](int64_t i) { squares += x[i] * x[i]; });
  return lrn.bias() + lrn.alpha() / static_cast<double>(lrn.size()) * squares;
}

void Forward(const Call& call) {
  const Input& x = call.inputs[0];
  const Lrn& lrn = call.operation.attributes().lrn();
  for (int64_t i = 0; i < x.size(); ++i)
    call.outputs[0][i] = x[i] * std::pow(Base(x, lrn, i), -lrn.beta());
}

void Backward(const Call& call) {
  const Input &x = call.inputs[0], &dy = call.inputs[2];
  const Output& dx = call.outputs[0];
  const Lrn& lrn = call.operation.attributes().lrn();
  for (int64_t k = 0; k < x.size(); ++k) {
    const double base = Base(x, lrn, k), direct = dy[k] * std::pow(base, -lrn.beta());
    const double dbase = -lrn.beta() * direct * x[k] / base;
    dx[k] += direct;
    ForEachNeighbor(x.shape, lrn, k, [&](int64_t i) {
      dx[i] += dbase * lrn.alpha() / static_cast<double>(lrn.size()) * 2 * x[i];
    });
  }
}

}  // namespace

void AddLrn(Table& table) {
  table.Add(LRN, Forward);
  table.Add(LRN_BACKWARD, Backward);
}

}  // namespace zooparity::reference
