#include "judge/executors/gpu/bands.h"

#include <algorithm>
#include <cmath>

namespace zooparity::gpu_audit {
namespace {

using audit::BandSum;

// Filters as a table that has the channels of one axis for its columns.
struct Filters {
  ZOOPARITY_HOST_DEVICE int others() const { return by_outputs ? table.c : table.n; }
  ZOOPARITY_HOST_DEVICE double operator()(int row, int c) const {
    const int tap = row / others(), other = row % others();
    return by_outputs ? table(c * table.pixels() + tap, other)
                      : table(other * table.pixels() + tap, c);
  }

  Table table;
  bool by_outputs;
};

template <typename Value>
Parts<BandSum> SumColumns(Chain& chain, int rows, int channels, const BandSum* weights,
                          Value value) {
  const auto bands = static_cast<int>(audit::BandsOf(channels));
  const auto* const sums =
      chain.Map<BandSum>(int64_t{rows} * bands, [=] ZOOPARITY_KERNEL(int thread) {
        const int first = thread % bands * audit::kBandChannels;
        BandSum sum{};
        for (int c = first; c < std::min(first + audit::kBandChannels, channels); ++c)
          sum.Add(weights[c], value(thread / bands, c));
        return sum;
      });
  return {sums, rows, bands};
}

struct FilterGradient {
  ZOOPARITY_HOST_DEVICE void Join(const FilterGradient& other) {
    sum.Join(other.sum);
    drift += other.drift;
  }
  ZOOPARITY_HOST_DEVICE FilterGradient Closed() const { return {sum, std::abs(sum.plain)}; }

  BandSum sum;
  double drift;
};

}  // namespace

Parts<BandSum> SumBands(Chain& chain, Table image, const BandSum* weights) {
  return SumColumns(chain, image.rows(), image.c, weights, image);
}

Parts<BandSum> SumFilters(Chain& chain, Table filters, audit::FilterAxis axis,
                          const BandSum* weights) {
  const Filters turned{filters, axis == audit::FilterAxis::kOutputs};
  return SumColumns(chain, filters.pixels() * turned.others(),
                    turned.by_outputs ? filters.n : filters.c, weights, turned);
}

Parts<BandSum> Convolve(Chain& chain, Table image, Parts<BandSum> filters, Windows windows,
                        audit::Direction direction, int rows) {
  const int bands = filters.columns;
  const auto* const sums =
      chain.Map<BandSum>(int64_t{rows} * bands, [=] ZOOPARITY_KERNEL(int thread) {
        const int band = thread % bands;
        BandSum sum{};
        windows.ForEachLinked(direction, thread / bands, [&](int row, int tap) {
          for (int c = 0; c < image.c; ++c)
            sum.Add(filters(tap * image.c + c, band), image(row, c));
        });
        return sum;
      });
  return {sums, rows, bands};
}

const audit::BandGradient* Correlate(Chain& chain, Table x, Parts<BandSum> dy, Windows windows) {
  const int bands = dy.columns, count = windows.taps() * x.c * bands;
  const auto* const gradients = OverColumns<FilterGradient>(
      chain, {x.n, dy.rows / x.n, count},
      [=] ZOOPARITY_KERNEL(FilterGradient & gradient, int row, int column) {
        if (const int x_row = windows.Under(row, column / bands / x.c); x_row >= 0)
          gradient.sum.Add(dy(row, column % bands), x(x_row, column / bands % x.c));
      });
  return chain.Map<audit::BandGradient>(count, [=] ZOOPARITY_KERNEL(int i) {
    return audit::BandGradient{gradients[i].sum, gradients[i].drift};
  });
}

}  // namespace zooparity::gpu_audit
