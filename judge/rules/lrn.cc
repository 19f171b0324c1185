#include "judge/rules/lrn.h"

#include <algorithm>
#include <cmath>

#include "judge/bounds/expectation.h"

namespace zooparity::audit::lrn {
namespace {

// What one element is multiplied by.
struct Factor {
  double base;
  double value;
  // Its relative error, in units.
  double units;
};

// cuDNN slides its sums: it adds what enters the window and takes off what leaves. So each term is
// in the sum for this many roundings, whose errors stay for all the later channels.
double SlidingUnits(const Lrn& lrn) { return 2 * static_cast<double>(lrn.size()) + 1; }

std::span<const int64_t> WindowAt(const Indices& row, int64_t center, const Lrn& lrn) {
  const int64_t first = std::max<int64_t>(center - lrn.size() / 2, 0);
  return std::span(row).subspan(first,
                                std::min(center + lrn.size() / 2 + 1, std::ssize(row)) - first);
}

std::vector<Factor> FactorsOf(const Recorded& x, const Indices& row, const Lrn& lrn) {
  const auto size = static_cast<double>(lrn.size());
  double all_squares = 0;
  for (const int64_t i : row) all_squares += x[i] * x[i];
  std::vector<Factor> factors(row.size());
  for (int64_t c = 0; c < std::ssize(row); ++c) {
    double squares = 0;
    for (const int64_t i : WindowAt(row, c, lrn)) squares += x[i] * x[i];
    const double base = lrn.bias() + lrn.alpha() * squares / size;
    const double base_units = 4 + SlidingUnits(lrn) * lrn.alpha() * all_squares / size / base;
    // The power may be exp(-beta log(base)).
    const double exponent_units = base_units + kExpUnits * (1 + std::abs(std::log(base)));
    factors[c] = {base, std::pow(base, -lrn.beta()), kExpUnits + lrn.beta() * exponent_units};
  }
  return factors;
}

// The squares, and powers of their sum up to the third, come before the result.
double HeadroomOf(const Recorded& x) {
  return std::pow(
      1 + std::abs(std::ranges::max(x.values(), {}, [](double value) { return std::abs(value); })),
      6);
}

}  // namespace

Expectations Forward(const Evidence& evidence) {
  const Recorded& x = evidence.inputs[0];
  const Rounding& rounding = evidence.rounding;
  Expectation y(evidence, 0, kWorstCase);
  y.headroom = HeadroomOf(x);
  x.shape().ForEachAcrossChannels([&](const Indices& row) {
    const std::vector<Factor> factors = FactorsOf(x, row, evidence.operation.attributes().lrn());
    for (size_t c = 0; c < row.size(); ++c) {
      const double exact = x[row[c]] * factors[c].value;
      y.Set(row[c], {exact, rounding.unit * factors[c].units * std::abs(exact) +
                                rounding.tiny * (1 + factors[c].value)});
    }
  });
  return Only(std::move(y));
}

Expectations Backward(const Evidence& evidence) {
  const Recorded &x = evidence.inputs[0], &dy = evidence.inputs[2];
  const Lrn& lrn = evidence.operation.attributes().lrn();
  const auto size = static_cast<double>(lrn.size());
  const Rounding& rounding = evidence.rounding;
  Expectation dx(evidence, 0, kWorstCase);
  dx.headroom = HeadroomOf(x);
  const auto add = [&](int64_t i, double term, double units) {
    dx.exact[i] += term;
    dx.bound[i] += rounding.unit * units * std::abs(term) + rounding.tiny * (1 + std::abs(x[i]));
  };
  x.shape().ForEachAcrossChannels([&](const Indices& row) {
    const std::vector<Factor> factors = FactorsOf(x, row, lrn);
    double all_pulls = 0;
    for (int64_t c = 0; c < std::ssize(row); ++c) {
      const Factor& factor = factors[c];
      const double direct = dy[row[c]] * factor.value;
      const double pull = -2 * lrn.alpha() * lrn.beta() / size * direct * x[row[c]] / factor.base;
      add(row[c], direct, factor.units + 2);
      for (const int64_t i : WindowAt(row, c, lrn))
        add(i, pull * x[i], factor.units * (1 + 1 / lrn.beta()) + 8);
      all_pulls += std::abs(pull);
    }
    for (const int64_t i : row)
      dx.bound[i] += rounding.unit * SlidingUnits(lrn) * all_pulls * std::abs(x[i]);
  });
  return Only(std::move(dx));
}

}  // namespace zooparity::audit::lrn
