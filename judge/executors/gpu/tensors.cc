#include "judge/executors/gpu/tensors.h"

#include <bit>
#include <cmath>

#include "judge/bounds/elements.h"
#include "judge/executors/gpu/reductions.h"

namespace zooparity::gpu_audit {
namespace {

template <typename Element>
ZOOPARITY_HOST_DEVICE Element ElementAt(const Buffer& buffer, int offset) {
  return reinterpret_cast<const Element*>(buffer.bytes)[offset];
}

ZOOPARITY_HOST_DEVICE float FromHalf(uint32_t bits) {
  const uint32_t sign = (bits & 0x8000U) << 16, rest = (bits & 0x7fffU) << 13;
  if ((bits & 0x7c00U) == 0x7c00U) return std::bit_cast<float>(sign | rest | kFloatExponent);
  // The factor makes up for the other bias of the exponent, also for a subnormal number.
  return std::bit_cast<float>(sign | rest) * 0x1p112F;
}

ZOOPARITY_HOST_DEVICE float Exactly(int64_t value) {
  constexpr int64_t kLargest = 1 << 24;
  return value >= -kLargest && value <= kLargest ? static_cast<float>(value) : NAN;
}

ZOOPARITY_HOST_DEVICE float Load(const Buffer& buffer, int offset) {
  switch (buffer.type) {
    case DATA_TYPE_BF16:
      return std::bit_cast<float>(uint32_t{ElementAt<uint16_t>(buffer, offset)} << 16);
    case DATA_TYPE_F16:
      return FromHalf(ElementAt<uint16_t>(buffer, offset));
    case DATA_TYPE_I32:
      return Exactly(ElementAt<int32_t>(buffer, offset));
    case DATA_TYPE_I64:
      return Exactly(ElementAt<int64_t>(buffer, offset));
    case DATA_TYPE_BOOL:
      return ElementAt<uint8_t>(buffer, offset) == 0 ? 0 : 1;
    default:
      return ElementAt<float>(buffer, offset);
  }
}

}  // namespace

const Hash* FingerprintOf(Chain chain, const uint32_t* words, int64_t bytes) {
  const auto count = static_cast<int>((bytes + 3) / 4);
  // A last word counts as if it were filled up with zeros.
  const uint32_t of_last = UINT32_MAX >> 8 * (4 * int64_t{count} - bytes);
  return chain.Publish(OverIndices<Hash>(chain, count, [=] ZOOPARITY_KERNEL(Hash & hash, int i) {
    const uint32_t word = i == count - 1 ? words[i] & of_last : words[i];
    hash.Join({FingerprintTerm(i, word), (word & kFloatExponent) == kFloatExponent});
  }));
}

const Hash* DigestOf(Chain chain, Table table) {
  return chain.Publish(
      OverIndices<Hash>(chain, table.size(), [=] ZOOPARITY_KERNEL(Hash & hash, int i) {
        hash.sum += audit::DigestTerm(i, table.values[i]);
      }));
}

bool CanRearrange(DataType type) {
  return type == DATA_TYPE_F32 || type == DATA_TYPE_BF16 || type == DATA_TYPE_F16 ||
         type == DATA_TYPE_I32 || type == DATA_TYPE_I64 || type == DATA_TYPE_BOOL;
}

const Flaws* Rearrange(Chain chain, Buffer buffer, Table table) {
  // Where pixels follow each other, a thread then uses all of a read from memory.
  constexpr int kRows = 16;
  auto* const flaws = chain.Scratch<Flaws>(1);
  chain.ForEach(1, [=] ZOOPARITY_KERNEL(int /*thread*/) { *flaws = {0, 0}; });
  chain.ForEach(
      int64_t{(table.rows() + kRows - 1) / kRows} * table.c, [=] ZOOPARITY_KERNEL(int thread) {
        const int channel = thread % table.c, first = thread / table.c * kRows;
        for (int row = first; row < std::min(first + kRows, table.rows()); ++row) {
          const int line = row / table.w;
          const float value =
              Load(buffer, buffer.samples[line / table.h] + buffer.channels[channel] +
                               buffer.rows[line % table.h] + buffer.columns[row % table.w]);
          table.values[row * table.c + channel] = value;
          // All threads that write here write the same.
          if (std::isinf(value)) flaws->has_infinity = 1;
          if (std::isnan(value)) flaws->has_nan = 1;
        }
      });
  return chain.Publish<Flaws>(flaws);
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
                               a.IndexOf(row, channel)};
        }
      }));
}

}  // namespace zooparity::gpu_audit
