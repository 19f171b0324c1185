#include "judge/executors/gpu/sums.h"

namespace zooparity::gpu_audit {

// The host sorts the samples. Here it is quicker to try every pair.
const PairCount* PairsAmong(Chain& chain, Parts<double> samples, const double* tolerances) {
  constexpr int kSamplesPerThread = 4;
  const double pair_share = samples.rows < 2 ? 0 : 2.0 / samples.rows / (samples.rows - 1);
  return OverSpans<PairCount>(chain, {1, samples.rows, samples.columns, kSamplesPerThread},
                              [=] ZOOPARITY_KERNEL(PairCount & pairs, int row, int channel) {
                                const double value = samples(row, channel);
                                for (int earlier = 0; earlier < row && value != 0; ++earlier) {
                                  const double other = samples(earlier, channel);
                                  if (other == 0 || std::abs(value - other) > tolerances[channel])
                                    continue;
                                  const double larger = Larger(value, other);
                                  pairs.share += pair_share;
                                  pairs.mean_product += pair_share * larger * larger;
                                }
                              })
      .values;
}

const BoundedValue* SumChannels(Chain& chain, const Table& table, const Rounding& rounding) {
  return SumChannels(chain, table, rounding, table);
}

}  // namespace zooparity::gpu_audit
