#ifndef ZOOPARITY_JUDGE_EXECUTORS_GPU_KERNELS_H_
#define ZOOPARITY_JUDGE_EXECUTORS_GPU_KERNELS_H_

#include <cmath>
#include <cstdint>
#include <vector>

#include "judge/bounds/bounds.h"
#include "judge/executors/gpu/chain.h"
#include "judge/executors/gpu/table.h"

// Each function adds kernels to a chain, and returns where the host will find what they saw.

namespace zooparity::gpu_audit {

using audit::BoundedValue;
using audit::Limits;
using audit::Rounding;

// Of a result against its expectation. A value that is not finite spoils its sum.
struct Totals {
  ZOOPARITY_HOST_DEVICE void Join(const Totals& other) {
    squared_errors += other.squared_errors;
    squared_exacts += other.squared_exacts;
    squared_bounds += other.squared_bounds;
    largest_plane = Larger(largest_plane, other.largest_plane);
    largest_error = Larger(largest_error, other.largest_error);
    largest_exact = Larger(largest_exact, other.largest_exact);
    largest_bound = Larger(largest_bound, other.largest_bound);
    worst_share = Larger(worst_share, other.worst_share);
  }
  ZOOPARITY_HOST_DEVICE Totals Closed() const {
    Totals plane = *this;
    plane.largest_plane = squared_bounds;
    return plane;
  }

  double squared_errors, squared_exacts, squared_bounds;
  // The largest sum of the squared bounds of one plane.
  double largest_plane;
  double largest_error, largest_exact, largest_bound;
  // Of an error in its element's limit.
  double worst_share;
};

// A weighted sum over a band of channels, and one of their squares that has weights of its own.
struct alignas(16) BandSum {
  ZOOPARITY_HOST_DEVICE void Add(const BandSum& weight, double value) {
    plain += weight.plain * value;
    squares += weight.squares * (value * value);
  }
  ZOOPARITY_HOST_DEVICE void Join(const BandSum& other) {
    plain += other.plain;
    squares += other.squares;
  }

  double plain, squares;
};

// The test of one of an operation's outputs.
struct Check {
  int output;
  Limits limits;
  const Totals* totals;
  // How many values were tested.
  int count;
  // Where those are the sums of bands: the total of the recorded ones.
  const BandSum* bands = nullptr;
};

// Causes come before their consequences.
using Checks = std::vector<Check>;

// An operation, with the attributes that it has.
struct Evidence {
  Rounding rounding;
  std::vector<Table> inputs;
  std::vector<Table> outputs;
  Windows windows;
  std::vector<double> coefficients;
  double epsilon;
  int first_channel;
  // Of a pooling, as in audit/windows.h.
  double overlap;
  std::vector<double> divisors;
};

Checks Relu(Chain chain, const Evidence& evidence);
Checks ReluBackward(Chain chain, const Evidence& evidence);
Checks WeightedSum(Chain chain, const Evidence& evidence);
// Both concatenation and slicing.
Checks CopyOfChannels(Chain chain, const Evidence& evidence);
Checks MaxPool(Chain chain, const Evidence& evidence);
Checks MaxPoolBackward(Chain chain, const Evidence& evidence);
Checks AveragePool(Chain chain, const Evidence& evidence);
Checks AveragePoolBackward(Chain chain, const Evidence& evidence);
Checks BatchNormTraining(Chain chain, const Evidence& evidence);
Checks BatchNormInference(Chain chain, const Evidence& evidence);
Checks BatchNormBackward(Chain chain, const Evidence& evidence);
Checks Convolution(Chain chain, const Evidence& evidence);
Checks ConvolutionBackwardData(Chain chain, const Evidence& evidence);
Checks ConvolutionBackwardWeights(Chain chain, const Evidence& evidence);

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

const Hash* FingerprintOf(Chain chain, const uint32_t* words, int count);
const Hash* DigestOf(Chain chain, Table table);

// For each coordinate on an axis, its part of an element's offset.
struct Offsets {
  const int *samples, *channels, *rows, *columns;
};

void Rearrange(Chain chain, const float* buffer, Offsets offsets, Table table);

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

#endif  // ZOOPARITY_JUDGE_EXECUTORS_GPU_KERNELS_H_
