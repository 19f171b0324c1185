#ifndef ZOOPARITY_BACKENDS_CUDNN_TRANSFORMER_KERNELS_H_
#define ZOOPARITY_BACKENDS_CUDNN_TRANSFORMER_KERNELS_H_

#include <cstdint>

#include "backends/cudnn/kernels.h"
#include "core/program/formula.h"

// What a transformer needs and cuDNN has no engine for. Each function queues one kernel, on
// row-major tensors unless they all have one shape and layout.

namespace zooparity::cudnn {

struct Evaluation {
  static constexpr int kMostInputs = 8;
  static constexpr int kMostDepth = 32;

  // On the GPU.
  const Word* words;
  int count;
  Elements inputs[kMostInputs];
};

// In fp64, so that no overflow on the way is ever blamed on the GPU. `y` may be one of the inputs.
Launch LaunchFormula(cudaStream_t stream, const Evaluation& evaluation, int64_t size, Elements y);

struct Lookup {
  const float* indices;
  int64_t count, rows, features;
};

Launch LaunchEmbedding(cudaStream_t stream, const Lookup& lookup, const float* weight, float* y);
// Adds to `dweight`. If `is_ordered`, the terms of a row come one after the other.
Launch LaunchEmbeddingBackward(cudaStream_t stream, const Lookup& lookup, bool is_ordered,
                               const float* dy, float* dweight);

// Layer, RMS or group norm: `groups` runs of `length` elements, in which each gamma serves `pixels`
// in a row. RMS norm has no mean, no beta and no dbeta.
struct GroupNorm {
  int64_t groups, length, pixels, scales;
  double epsilon;
  Elements x;
  const float* gamma;
  float *mean, *variance;
};

Launch LaunchGroupNorm(cudaStream_t stream, const GroupNorm& norm, const float* beta, Elements y);
Launch LaunchGroupNormBackward(cudaStream_t stream, const GroupNorm& norm, Elements dy,
                               Elements dx);
Launch LaunchAffineGradients(cudaStream_t stream, const GroupNorm& norm, Elements dy, float* dgamma,
                             float* dbeta);

// The products of attention's queries and keys, with one row for each query.
struct Scores {
  float* products;
  int64_t rows, heads, queries, keys;
  float scale;
  // May be null. Its strides are by sample, head, query and key.
  const float* mask;
  int64_t mask_strides[4];
  // May be null in the forward pass.
  float* log_sums;
};

// Both turn the products into the softmax's weights. The second also turns `gradients` from that of
// the weights into that of the products.
Launch LaunchAttentionWeights(cudaStream_t stream, const Scores& scores);
Launch LaunchAttentionWeightsBackward(cudaStream_t stream, const Scores& scores, const float* y,
                                      const float* dy, int64_t features, float* gradients);

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_TRANSFORMER_KERNELS_H_
