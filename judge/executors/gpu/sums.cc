#include "judge/executors/gpu/sums.h"

namespace zooparity::gpu_audit {
namespace {

// Each thread sets a few samples of one column against all earlier ones.
struct PairSearch {
  static constexpr int kOwn = 8;

  // A zero is in no pair, and neither is a NaN.
  ZOOPARITY_KERNEL double At(int row, int column) const {
    const double value = row < samples.rows ? samples(row, column) : 0;
    return value == 0 ? NAN : value;
  }

  // The number of pairs, and the sum of the squares of their larger samples.
  ZOOPARITY_KERNEL audit::Pair operator()(int thread) const {
    const int column = thread % samples.columns, first = thread / samples.columns * kOwn;
    const double tolerance = tolerances[column];
    audit::Pair pairs{};
    const auto add = [&](double value, double other) {
      const double larger = Larger(value, other);
      if (std::abs(value - other) <= tolerance) pairs.Join({1, larger * larger});
    };
    double own[kOwn];
    for (int i = 0; i < kOwn; ++i) own[i] = At(first + i, column);
    // An index into `own` that varies would move it out of the registers.
    for (int row = first + 1; row < first + kOwn; ++row) {
      for (int earlier = first; earlier < row; ++earlier) add(At(row, column), At(earlier, column));
    }
    for (int row = 0; row < first; row += kOwn) {
      double others[kOwn];
      bool has_pair = false;
      for (int j = 0; j < kOwn; ++j) others[j] = samples(row + j, column);
      for (const double other : others) {
        for (const double value : own) has_pair |= std::abs(value - other) <= tolerance;
      }
      if (!has_pair) continue;
      for (const double other : others) {
        for (const double value : own) add(value, other == 0 ? NAN : other);
      }
    }
    return pairs;
  }

  Parts<double> samples;
  const double* tolerances;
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
  const double pair_share = samples.rows < 2 ? 0 : 2.0 / samples.rows / (samples.rows - 1);
  const int rows = std::max(PiecesOf(samples.rows, PairSearch::kOwn), 1);
  const Parts<audit::Pair> parts{
      chain.Map<audit::Pair>(int64_t{rows} * samples.columns, PairSearch{samples, tolerances}),
      rows, samples.columns};
  const audit::Pair* const pairs = Joined(chain, parts, rows).values;
  return chain.Map<audit::EqualPairs>(samples.columns, [=] ZOOPARITY_KERNEL(int column) {
    return audit::EqualPairs{pair_share * pairs[column].first, pair_share * pairs[column].second};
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
