#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_SUMS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_SUMS_H_

#include <cmath>

#include "judge/bounds/sum_shapes.h"
#include "judge/executors/gpu/kernels.h"
#include "judge/executors/gpu/reductions.h"

// Long sums, one for each channel, of terms that term(row, channel) gives.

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
  ZOOPARITY_HOST_DEVICE audit::ChannelSurvey Survey() const {
    return {total, squares, drift, Larger(highest, -lowest)};
  }

  double total, squares, drift, highest, lowest;
};

template <typename Term>
const RunningSum* SurveyOf(Chain& chain, const Table& like, Term term) {
  return OverColumns<RunningSum>(chain, Grid::ByPlanes(like),
                                 [=] ZOOPARITY_KERNEL(RunningSum & sum, int row, int channel) {
                                   sum.Add(term(row, channel));
                                 });
}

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

struct PairCount : audit::EqualPairs {
  ZOOPARITY_HOST_DEVICE void Join(const PairCount& other) {
    share += other.share;
    mean_product += other.mean_product;
  }
};

// Both `tolerances` and the result are by channel.
const PairCount* PairsAmong(Chain& chain, Parts<double> samples, const double* tolerances);

struct Count {
  ZOOPARITY_HOST_DEVICE void Join(const Count& other) { value += other.value; }

  int value;
};

template <typename Term>
const BoundedValue* SumChannels(Chain& chain, const Table& like, Rounding rounding, Term term) {
  const int terms = like.rows();
  const RunningSum* const sums = SurveyOf(chain, like, term);
  const Parts<Count> in_runs = OverSpans<Count>(
      chain, Grid::Of(like), [=] ZOOPARITY_KERNEL(Count & count, int row, int channel) {
        const double value = term(row, channel), earlier = term(row < 2 ? row : row - 2, channel);
        count.value += row >= 2 && value != 0 &&
                       std::abs(value - earlier) <= sums[channel].Survey().RunTolerance(rounding);
      });
  const Parts<double> samples = SamplesOf(chain, terms, like.c, term);
  const double* const tolerances = chain.Map<double>(
      like.c, [=] ZOOPARITY_KERNEL(int c) { return sums[c].Survey().PairTolerance(rounding); });
  const PairCount* const pairs = PairsAmong(chain, samples, tolerances);
  return chain.Map<BoundedValue>(like.c, [=] ZOOPARITY_KERNEL(int c) {
    return sums[c].Survey().Sum(terms, in_runs(0, c).value, pairs[c], rounding);
  });
}

// Of the elements themselves.
const BoundedValue* SumChannels(Chain& chain, const Table& table, const Rounding& rounding);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_SUMS_H_
