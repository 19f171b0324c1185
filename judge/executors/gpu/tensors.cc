#include "judge/executors/gpu/tensors.h"

#include "judge/bounds/elements.h"
#include "judge/executors/gpu/reductions.h"

namespace zooparity::gpu_audit {

const Hash* FingerprintOf(Chain chain, const uint32_t* words, int count) {
  return chain.Publish(OverIndices<Hash>(chain, count, [=] ZOOPARITY_KERNEL(Hash & hash, int i) {
    hash.Join({FingerprintTerm(i, words[i]), (words[i] & kFloatExponent) == kFloatExponent});
  }));
}

const Hash* DigestOf(Chain chain, Table table) {
  return chain.Publish(
      OverIndices<Hash>(chain, table.size(), [=] ZOOPARITY_KERNEL(Hash & hash, int i) {
        hash.sum += audit::DigestTerm(i, table.values[i]);
      }));
}

void Rearrange(Chain chain, const float* buffer, Offsets offsets, Table table) {
  // Where pixels follow each other, a thread then uses all of a read from memory.
  constexpr int kRows = 8;
  chain.ForEach(int64_t{(table.rows() + kRows - 1) / kRows} * table.c,
                [=] ZOOPARITY_KERNEL(int thread) {
                  const int channel = thread % table.c, first = thread / table.c * kRows;
                  for (int row = first; row < std::min(first + kRows, table.rows()); ++row) {
                    const int line = row / table.w;
                    table.values[row * table.c + channel] =
                        buffer[offsets.samples[line / table.h] + offsets.channels[channel] +
                               offsets.rows[line % table.h] + offsets.columns[row % table.w]];
                  }
                });
}

const Distance* DistanceOf(Chain chain, Table a, Table b, double rtol, double atol) {
  return chain.Publish(OverAll<Distance>(
      chain, Grid::Of(a), [=] ZOOPARITY_KERNEL(Distance & distance, int row, int channel) {
        const double x = a(row, channel), y = b(row, channel), difference = std::abs(x - y);
        distance.aa += x * x;
        distance.bb += y * y;
        distance.ab += x * y;
        distance.dd += difference * difference;
        distance.ulps = std::max(distance.ulps, audit::UlpDistance<float, uint32_t>(x, y));
        if (const double allowed = atol + rtol * std::abs(x);
            difference > distance.tolerance_share * allowed)
          distance.tolerance_share = difference / allowed;
        if (difference > distance.farthest.difference) {
          distance.farthest = {difference, static_cast<float>(x), static_cast<float>(y),
                               (row / a.pixels() * a.c + channel) * a.pixels() + row % a.pixels()};
        }
      }));
}

}  // namespace zooparity::gpu_audit
