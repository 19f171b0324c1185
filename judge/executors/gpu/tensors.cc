#include "judge/executors/gpu/tensors.h"

#include <bit>
#include <cmath>
#include <utility>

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

ZOOPARITY_HOST_DEVICE float Load(const Buffer& buffer, DataType type, int offset) {
  switch (type) {
    case DATA_TYPE_BF16:
      return std::bit_cast<float>(uint32_t{ElementAt<uint16_t>(buffer, offset)} << 16);
    case DATA_TYPE_F16:
      return FromHalf(ElementAt<uint16_t>(buffer, offset));
    case DATA_TYPE_I8:
      return ElementAt<int8_t>(buffer, offset);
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

// A block reads a tile in the order of the buffer, and writes it in the order of the table.
struct Rearrangement {
  static constexpr int kElements = 2048, kMostChannels = 32, kLoads = kElements / kBlockLanes;

  Rearrangement(Buffer buffer, Table table, Flaws* flaws)
      : buffer(buffer),
        table(table),
        flaws(flaws),
        width_bits(std::bit_width<unsigned>(std::min(table.c, +kMostChannels) - 1)),
        height_bits(std::countr_zero<unsigned>(kElements) - width_bits),
        across(PiecesOf(table.c, 1 << width_bits)),
        reads_by_rows(buffer.channels.table != nullptr || buffer.channels.stride == 1) {}

  int64_t blocks() const { return int64_t{PiecesOf(table.rows(), 1 << height_bits)} * across; }

  // Its row and its channel in the tile.
  ZOOPARITY_KERNEL std::pair<int, int> PlaceOfLoad(int i) const {
    if (reads_by_rows) return {i >> width_bits, i & ((1 << width_bits) - 1)};
    return {i & ((1 << height_bits) - 1), i >> height_bits};
  }

  ZOOPARITY_KERNEL void operator()(int block) const {
    const int width = 1 << width_bits, height = 1 << height_bits,
              first_row = block / across * height, first_channel = block % across * width,
              rows = std::min(height, table.rows() - first_row),
              channels = std::min(width, table.c - first_channel);
    int* const offsets = SharedArray<int, kElements>();
    // By channel. The gap after each keeps the threads of a warp in different banks.
    float* const tile = SharedArray<float, kElements + kMostChannels>();
    EachLane([&](int lane) {
      for (int i = lane; i < rows; i += kBlockLanes) {
        const int row = first_row + i, line = row / table.w;
        offsets[i] = buffer.samples[line / table.h] + buffer.rows[line % table.h] +
                     buffer.columns[row % table.w];
      }
    });
    // No store or branch lies between the loads, so they all wait for memory together.
    const auto read = [&](DataType type) {
      EachLane([&](int lane) {
        float values[kLoads];
        for (int i = 0; i < kLoads; ++i) {
          const auto [row, c] = PlaceOfLoad(lane + i * kBlockLanes);
          values[i] = Load(buffer, type,
                           offsets[std::min(row, rows - 1)] +
                               buffer.channels[first_channel + std::min(c, channels - 1)]);
        }
        for (int i = 0; i < kLoads; ++i) {
          const auto [row, c] = PlaceOfLoad(lane + i * kBlockLanes);
          tile[c * (height + 1) + row] = values[i];
        }
      });
    };
    switch (buffer.type) {
      case DATA_TYPE_F32:
        read(DATA_TYPE_F32);
        break;
      case DATA_TYPE_BF16:
        read(DATA_TYPE_BF16);
        break;
      default:
        read(buffer.type);
    }
    EachLane([&](int lane) {
      for (int i = lane; i < kElements; i += kBlockLanes) {
        const int row = i >> width_bits, c = i & (width - 1);
        if (row >= rows || c >= channels) continue;
        const float value = tile[c * (height + 1) + row];
        table.values[(first_row + row) * table.c + first_channel + c] = value;
        // All threads that write here write the same.
        if (std::isinf(value)) flaws->has_infinity = 1;
        if (std::isnan(value)) flaws->has_nan = 1;
      }
    });
  }

  Buffer buffer;
  Table table;
  Flaws* flaws;
  int width_bits, height_bits, across;
  bool reads_by_rows;
};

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
         type == DATA_TYPE_I8 || type == DATA_TYPE_I32 || type == DATA_TYPE_I64 ||
         type == DATA_TYPE_BOOL;
}

const Flaws* Rearrange(Chain chain, Buffer buffer, Table table) {
  auto* const flaws = chain.Scratch<Flaws>(1);
  chain.ForEach(1, [=] ZOOPARITY_KERNEL(int /*thread*/) { *flaws = {0, 0}; });
  const Rearrangement rearrangement(buffer, table, flaws);
  ForEachBlock(chain, rearrangement.blocks(), rearrangement);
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
