#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_TENSORS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_TENSORS_H_

#include <cstddef>
#include <cstdint>

#include "judge/executors/gpu/chain.h"
#include "judge/executors/gpu/table.h"
#include "zooparity/program.pb.h"

// What is done with every tensor, whichever operation made it. Each function adds kernels to a
// chain, and returns where the host will find what they saw.

namespace zooparity::gpu_audit {

// A fingerprint or a digest.
struct Hash {
  ZOOPARITY_HOST_DEVICE void Join(const Hash& other) {
    sum += other.sum;
    non_finite += other.non_finite;
  }

  uint64_t sum;
  // Of the words, read as floats.
  uint64_t non_finite;
};

const Hash* FingerprintOf(Chain chain, const uint32_t* words, int64_t bytes);
const Hash* DigestOf(Chain chain, Table table);

// For each coordinate on one axis, its part of an element's offset.
struct Offsets {
  ZOOPARITY_HOST_DEVICE int operator[](int i) const {
    return table == nullptr ? i * stride : table[i];
  }

  // Null where they are evenly spaced.
  const int* table;
  int stride;
};

// A tensor as a side has laid it out.
struct Buffer {
  const std::byte* bytes;
  DataType type;
  Offsets samples, channels, rows, columns;
};

// The elements of a table that no rule, or only some, can take.
struct Flaws {
  // Not 0 if so. A value that fp32 cannot hold becomes a NaN.
  int has_infinity, has_nan;
};

bool CanRearrange(DataType type);
const Flaws* Rearrange(Chain chain, Buffer buffer, Table table);

// Of a tensor b from the baseline's a.
struct Distance {
  ZOOPARITY_HOST_DEVICE void Join(const Distance& other) {
    aa += other.aa;
    bb += other.bb;
    ab += other.ab;
    dd += other.dd;
    tolerance_share = Larger(tolerance_share, other.tolerance_share);
    ulps = other.ulps > ulps ? other.ulps : ulps;
    if (other.farthest.difference > farthest.difference ||
        (other.farthest.difference == farthest.difference && other.farthest.index < farthest.index))
      farthest = other.farthest;
  }

  // Sums of products, where d = a - b.
  double aa = 0, bb = 0, ab = 0, dd = 0;
  struct {
    double difference = -1;
    float a = 0, b = 0;
    // Row-major.
    int index = 0;
  } farthest;
  uint32_t ulps = 0;
  // The largest |d| / (atol + rtol |a|).
  double tolerance_share = 0;
};

const Distance* DistanceOf(Chain chain, Table a, Table b, double rtol, double atol);

}  // namespace zooparity::gpu_audit

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_TENSORS_H_
