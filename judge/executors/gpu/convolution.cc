#include "judge/bounds/band_bounds.h"
#include "judge/executors/gpu/checks.h"
#include "judge/executors/gpu/sums.h"

// The screen of audit/convolution_screen.cc. Sums of bands lie in tables with a column for each
// band. Those of filters have a row for each tap and each channel of their other axis.

namespace zooparity::gpu_audit {
namespace {

// Filters as a table that has the channels of a pass's result for its columns.
struct Filters {
  ZOOPARITY_HOST_DEVICE int channels() const { return by_outputs ? table.n : table.c; }
  ZOOPARITY_HOST_DEVICE int others() const { return by_outputs ? table.c : table.n; }
  ZOOPARITY_HOST_DEVICE int rows() const { return table.pixels() * others(); }

  ZOOPARITY_HOST_DEVICE double At(int tap, int other, int c) const {
    return by_outputs ? table(c * table.pixels() + tap, other)
                      : table(other * table.pixels() + tap, c);
  }
  ZOOPARITY_HOST_DEVICE double operator()(int row, int c) const {
    return At(row / others(), row % others(), c);
  }

  Table table;
  bool by_outputs;
};

struct Least {
  ZOOPARITY_HOST_DEVICE void Join(const Least& other) { value = Smaller(value, other.value); }

  double value = INFINITY;
};

// Those of a result's channels.
struct Weights {
  ZOOPARITY_HOST_DEVICE double Bound(double squared_terms, double squared_drifts) const {
    return audit::BandBound(squared_terms, squared_drifts, of_drift->value, underflow);
  }

  int channels;
  const BandSum *of_terms, *of_results;
  const Least* of_drift;
  double underflow;
};

Weights WeightsOf(Chain& chain, const audit::SumShape* sums, int channels, int terms,
                  Rounding rounding) {
  std::vector<BandSum> drawn;
  for (const double weight : audit::BandWeights(channels))
    drawn.push_back({weight, weight * weight});
  const BandSum* const of_results = chain.Constant(drawn);
  const auto* const of_terms = chain.Map<BandSum>(channels, [=] ZOOPARITY_KERNEL(int c) {
    return BandSum{of_results[c].plain,
                   of_results[c].squares * audit::BoundFactors(sums[c], rounding).of_terms};
  });
  const auto* const of_drift =
      OverIndices<Least>(chain, channels, [=] ZOOPARITY_KERNEL(Least & least, int c) {
        least.Join({audit::BoundFactors(sums[c], rounding).of_drift});
      });
  return {channels, of_terms, of_results, of_drift, terms * rounding.tiny};
}

template <typename Value>
Parts<BandSum> SumBands(Chain& chain, int rows, int channels, const BandSum* weights, Value value) {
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

// Of one plane's squares.
struct Plane {
  ZOOPARITY_HOST_DEVICE void Join(const Plane& other) {
    peak = Larger(peak, other.peak);
    energy += other.energy;
  }

  double peak, energy;
};

Parts<Plane> PlanesOf(Chain& chain, Table table) {
  return OverSpans<Plane>(chain, Grid::ByPlanes(table),
                          [=] ZOOPARITY_KERNEL(Plane & plane, int row, int c) {
                            const double square = table(row, c) * table(row, c);
                            plane.Join({square, square});
                          });
}

// What a transform adds to the bounds of the bands, as in audit/transforms.h. `squares` has the
// sums of their squares for each of `rows`, whose energy(row, i, channel) is summed over `count`.
template <typename Energy>
Parts<BandSum> TransformBounds(Chain& chain, int rows, int count, double depth, Weights weights,
                               Rounding rounding, Energy energy) {
  const int channels = weights.channels;
  const auto* const bounds =
      chain.Map<double>(int64_t{rows} * channels, [=] ZOOPARITY_KERNEL(int thread) {
        double sum = 0;
        for (int i = 0; i < count; ++i) sum += energy(thread / channels, i, thread % channels);
        return audit::TransformBound(sum, depth, rounding);
      });
  return SumBands(chain, rows, channels, weights.of_results, Parts<double>{bounds, rows, channels});
}

// By sample.
Parts<BandSum> ImageTransformBounds(Chain& chain, const Evidence& evidence, Filters filters,
                                    Weights weights) {
  if (evidence.rounding.transform_growth == 0) return {};
  const Parts<Plane> image = PlanesOf(chain, evidence.inputs[0]),
                     filter = PlanesOf(chain, filters.table);
  return TransformBounds(chain, image.rows, image.columns, image.columns, weights,
                         evidence.rounding, [=] ZOOPARITY_KERNEL(int sample, int other, int c) {
                           return image(sample, other).peak *
                                  (filters.by_outputs ? filter(c, other) : filter(other, c)).energy;
                         });
}

// By input channel.
Parts<BandSum> FilterTransformBounds(Chain& chain, const Evidence& evidence, Weights weights) {
  if (evidence.rounding.transform_growth == 0) return {};
  const Parts<Plane> x = PlanesOf(chain, evidence.inputs[0]),
                     dy = PlanesOf(chain, evidence.inputs[1]);
  return TransformBounds(chain, x.columns, x.rows,
                         evidence.inputs[1].rows() / audit::kPixelsPerTile, weights,
                         evidence.rounding, [=] ZOOPARITY_KERNEL(int input, int sample, int c) {
                           return x(sample, input).peak * dy(sample, c).energy;
                         });
}

ZOOPARITY_HOST_DEVICE double RootAt(const Parts<BandSum>& bounds, int row, int band) {
  return bounds.values == nullptr ? 0 : std::sqrt(bounds(row, band).squares);
}

template <typename Expected>
Check CheckBands(Chain chain, Parts<BandSum> own, Limits limits, Expected expected) {
  Check check = CheckOf(
      chain, {1, own.rows, own.columns}, limits,
      [=] ZOOPARITY_KERNEL(int row, int band) { return own(row, band).plain; }, expected);
  check.bands = chain.Publish(Total(chain, own.values, check.count));
  return check;
}

const audit::SumShape* SumsWithFilters(Chain& chain, Filters filters, int terms, double unit) {
  const int taps = filters.table.pixels();
  const Parts<double> samples =
      SamplesOf(chain, terms, filters.channels(), [=] ZOOPARITY_KERNEL(int i, int c) {
        return filters.At(i % taps, i / taps % filters.others(), c);
      });
  const auto* const tolerances = chain.Map<double>(samples.columns, [=] ZOOPARITY_KERNEL(int c) {
    double largest = 0;
    for (int i = 0; i < samples.rows; ++i) largest = Larger(largest, std::abs(samples(i, c)));
    return audit::FactorTolerance(terms, largest, unit);
  });
  const PairCount* const pairs = PairsAmong(chain, samples, tolerances);
  return chain.Map<audit::SumShape>(samples.columns, [=] ZOOPARITY_KERNEL(int c) {
    return audit::SumWithWeights(terms, pairs[c].share);
  });
}

// A forward pass has filters by outputs, and a backward pass by inputs.
Checks CheckImage(Chain chain, const Evidence& evidence, Filters filters) {
  const Table source = evidence.inputs[0], result = evidence.outputs[0];
  const Windows windows = evidence.windows;
  const bool has_bias = evidence.inputs.size() > 2;
  const int terms = filters.rows() + (has_bias ? 1 : 0);
  const Weights weights =
      WeightsOf(chain, SumsWithFilters(chain, filters, terms, evidence.rounding.unit), result.c,
                terms, evidence.rounding);
  const Parts<BandSum> summed =
                           SumBands(chain, filters.rows(), result.c, weights.of_terms, filters),
                       own = SumBands(chain, result.rows(), result.c, weights.of_results, result);
  const Table bias = has_bias ? evidence.inputs[2] : Table();
  const Parts<BandSum> biases =
      SumBands(chain, 1, result.c, weights.of_terms,
               [=] ZOOPARITY_KERNEL(int /*row*/, int c) { return has_bias ? bias[c] : 0; });
  const int bands = own.columns;
  const auto* const sums =
      chain.Map<BandSum>(int64_t{own.rows} * bands, [=] ZOOPARITY_KERNEL(int thread) {
        const int band = thread % bands;
        BandSum sum = biases(0, band);
        const auto add = [&](int row, int tap) {
          for (int c = 0; c < source.c; ++c)
            sum.Add(summed(tap * source.c + c, band), source(row, c));
        };
        filters.by_outputs ? windows.ForEachUnder(thread / bands, add)
                           : windows.ForEachOver(thread / bands, add);
        return sum;
      });
  const Parts<BandSum> transform = ImageTransformBounds(chain, evidence, filters, weights);
  return {CheckBands(chain, own, audit::kProductSum, [=] ZOOPARITY_KERNEL(int row, int band) {
    const BandSum sum = sums[row * bands + band];
    // Each sum drifts as far as its own result.
    return BoundedValue{sum.plain, weights.Bound(sum.squares, own(row, band).squares) +
                                       RootAt(transform, row / result.pixels(), band)};
  })};
}

const audit::SumShape* SumsOfProducts(Chain& chain, Table dy, Rounding rounding) {
  const RunningSum* const sums = SurveyOf(chain, dy, dy);
  const Parts<double> samples = SamplesOf(chain, dy.rows(), dy.c, dy);
  const auto* const tolerances = chain.Map<double>(dy.c, [=] ZOOPARITY_KERNEL(int c) {
    const audit::ChannelSurvey survey = sums[c].Survey();
    return survey.ProductTolerance(survey.LikelyDriftOfProducts(), rounding);
  });
  const PairCount* const pairs = PairsAmong(chain, samples, tolerances);
  return chain.Map<audit::SumShape>(dy.c, [=] ZOOPARITY_KERNEL(int c) {
    const audit::ChannelSurvey survey = sums[c].Survey();
    return survey.SumOfProducts(dy.rows(), survey.LikelyDriftOfProducts(), pairs[c]);
  });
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

Check CheckFilters(Chain chain, const Evidence& evidence) {
  const Table x = evidence.inputs[0], dy = evidence.inputs[1];
  const Filters result{evidence.outputs[0], /*by_outputs=*/true};
  const Windows windows = evidence.windows;
  const Weights weights = WeightsOf(chain, SumsOfProducts(chain, dy, evidence.rounding), dy.c,
                                    dy.rows(), evidence.rounding);
  const Parts<BandSum> summed = SumBands(chain, dy.rows(), dy.c, weights.of_terms, dy),
                       own = SumBands(chain, result.rows(), dy.c, weights.of_results, result);
  const int bands = own.columns;
  const auto* const gradients = OverColumns<FilterGradient>(
      chain, {dy.n, dy.pixels(), own.rows * bands},
      [=] ZOOPARITY_KERNEL(FilterGradient & gradient, int row, int column) {
        if (const int x_row = windows.Under(row, column / bands / x.c); x_row >= 0)
          gradient.sum.Add(summed(row, column % bands), x(x_row, column / bands % x.c));
      });
  const Parts<BandSum> transform = FilterTransformBounds(chain, evidence, weights);
  return CheckBands(chain, own, audit::kWeightGradient, [=] ZOOPARITY_KERNEL(int row, int band) {
    const auto [sum, drift] = gradients[row * bands + band];
    return BoundedValue{
        sum.plain, weights.Bound(sum.squares, drift * drift) + RootAt(transform, row % x.c, band)};
  });
}

}  // namespace

Checks Convolution(Chain chain, const Evidence& evidence) {
  return CheckImage(chain, evidence, {evidence.inputs[1], /*by_outputs=*/true});
}

Checks ConvolutionBackwardData(Chain chain, const Evidence& evidence) {
  return CheckImage(chain, evidence, {evidence.inputs[1], /*by_outputs=*/false});
}

Checks ConvolutionBackwardWeights(Chain chain, const Evidence& evidence) {
  Checks checks = {CheckFilters(chain, evidence)};
  if (evidence.outputs.size() > 1) {
    const BoundedValue* const dbias = SumChannels(chain, evidence.inputs[1], evidence.rounding);
    checks.push_back(CheckChannels(chain, evidence, 1, dbias));
  }
  return checks;
}

}  // namespace zooparity::gpu_audit
