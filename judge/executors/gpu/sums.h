#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_SUMS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_SUMS_H_

#include <cmath>
#include <vector>

#include "judge/bounds/sum_shapes.h"
#include "judge/executors/gpu/reductions.h"

// Long sums, one for each column, of terms that term(row, column) gives.

namespace zooparity::gpu_audit {

struct RunningSum {
  ZOOPARITY_HOST_DEVICE void Add(double term) { Join({term, term * term, 0, term, term}); }
  ZOOPARITY_HOST_DEVICE void Join(const RunningSum& next) {
    highest = Larger(highest, total + next.highest);
    lowest = Smaller(lowest, total + next.lowest);
    total += next.total;
    squares += next.squares;
    drift += next.drift;
  }
  ZOOPARITY_HOST_DEVICE RunningSum Closed() const {
    return {total, squares, std::abs(total), highest, lowest};
  }

  double total, squares, drift, highest, lowest;
};

const audit::ChannelSurvey* SurveysOf(Chain& chain, const RunningSum* sums, int count);

template <typename Term>
const audit::ChannelSurvey* Survey(Chain& chain, Grid grid, Term term) {
  const auto add = [=] ZOOPARITY_KERNEL(RunningSum & sum, int row, int column) {
    sum.Add(term(row, column));
  };
  return SurveysOf(chain, OverColumns<RunningSum>(chain, grid, add), grid.columns);
}

struct Count {
  ZOOPARITY_HOST_DEVICE void Join(const Count& other) { value += other.value; }

  int value;
};

const double* AsNumbers(Chain& chain, Parts<Count> counts);

template <typename Term>
const double* CountRuns(Chain& chain, Grid grid, Term term, const double* tolerances) {
  const auto add = [=] ZOOPARITY_KERNEL(Count & count, int row, int column) {
    const double value = term(row, column), earlier = term(row < 2 ? row : row - 2, column);
    count.value += row >= 2 && value != 0 && std::abs(value - earlier) <= tolerances[column];
  };
  return AsNumbers(chain, OverSpans<Count>(chain, {1, grid.spans * grid.span, grid.columns}, add));
}

// A row for each of the SamplePositions.
template <typename Term>
Parts<double> SamplesOf(Chain& chain, int terms, int channels, Term term) {
  const std::vector<int64_t> chosen = audit::SamplePositions(terms);
  const int64_t* const positions = chain.Constant(chosen);
  const auto count = static_cast<int>(chosen.size());
  const double* const samples =
      chain.Map<double>(int64_t{count} * channels, [=] ZOOPARITY_KERNEL(int i) {
        return term(static_cast<int>(positions[i / channels]), i % channels);
      });
  return {samples, count, channels};
}

// The results and `tolerances` are by column.
const double* LargestIn(Chain& chain, Parts<double> samples);
const audit::EqualPairs* PairsIn(Chain& chain, Parts<double> samples, const double* tolerances);

audit::Occurrences OccurrencesIn(Chain& chain, Table indices, int64_t rows);

// By sample, and then by channel.
const audit::Plane* PlanesOf(Chain& chain, Table table);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_SUMS_H_
