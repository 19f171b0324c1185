#include "judge/executors/gpu/sums.h"

namespace zooparity::gpu_audit {
namespace {

struct PairCount {
  ZOOPARITY_HOST_DEVICE void Join(const PairCount& other) {
    share += other.share;
    mean_product += other.mean_product;
  }

  double share, mean_product;
};

}  // namespace

const audit::ChannelSurvey* SurveysOf(Chain& chain, const RunningSum* sums, int count) {
  return chain.Map<audit::ChannelSurvey>(count, [=] ZOOPARITY_KERNEL(int column) {
    const RunningSum sum = sums[column];
    return audit::ChannelSurvey{sum.total, sum.squares, sum.drift,
                                Larger(sum.highest, -sum.lowest)};
  });
}

const double* AsNumbers(Chain& chain, Parts<Count> counts) {
  return chain.Map<double>(counts.columns, [=] ZOOPARITY_KERNEL(int column) {
    return static_cast<double>(counts(0, column).value);
  });
}

const double* LargestIn(Chain& chain, Parts<double> samples) {
  return chain.Map<double>(samples.columns, [=] ZOOPARITY_KERNEL(int column) {
    double largest = 0;
    for (int row = 0; row < samples.rows; ++row)
      largest = Larger(largest, std::abs(samples(row, column)));
    return largest;
  });
}

// The host sorts the samples. Here it is quicker to try every pair.
const audit::EqualPairs* PairsIn(Chain& chain, Parts<double> samples, const double* tolerances) {
  constexpr int kSamplesPerThread = 4;
  const double pair_share = samples.rows < 2 ? 0 : 2.0 / samples.rows / (samples.rows - 1);
  const auto add = [=] ZOOPARITY_KERNEL(PairCount & pairs, int row, int column) {
    const double value = samples(row, column);
    for (int earlier = 0; earlier < row && value != 0; ++earlier) {
      const double other = samples(earlier, column);
      if (other == 0 || std::abs(value - other) > tolerances[column]) continue;
      const double larger = Larger(value, other);
      pairs.share += pair_share;
      pairs.mean_product += pair_share * larger * larger;
    }
  };
  const PairCount* const counts =
      OverSpans<PairCount>(chain, {1, samples.rows, samples.columns, kSamplesPerThread}, add)
          .values;
  return chain.Map<audit::EqualPairs>(samples.columns, [=] ZOOPARITY_KERNEL(int column) {
    return audit::EqualPairs{counts[column].share, counts[column].mean_product};
  });
}

audit::Occurrences OccurrencesIn(Chain& chain, Table indices, int64_t rows) {
  const int count = indices.size();
  const int* const picked = chain.Map<int>(count, [=] ZOOPARITY_KERNEL(int position) {
    return static_cast<int>(audit::RowAt(indices[position], rows));
  });
  // The first `rows` threads begin the lists, and the others go on with them.
  const int64_t* const links = chain.Map<int64_t>(rows + count, [=] ZOOPARITY_KERNEL(int thread) {
    const int own = thread - static_cast<int>(rows), row = own < 0 ? thread : picked[own];
    for (int position = own < 0 ? 0 : own + 1; position < count; ++position) {
      if (picked[position] == row) return position;
    }
    return -1;
  });
  return {links, links == nullptr ? nullptr : links + rows};
}

const audit::Plane* PlanesOf(Chain& chain, Table table) {
  const auto add = [=] ZOOPARITY_KERNEL(audit::Plane & plane, int row, int c) {
    const double square = table(row, c) * table(row, c);
    plane.Join({square, square});
  };
  return OverSpans<audit::Plane>(chain, Grid::ByPlanes(table), add).values;
}

}  // namespace zooparity::gpu_audit
