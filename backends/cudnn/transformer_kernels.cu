#include <cub/block/block_reduce.cuh>

#include "backends/cudnn/launch.cuh"
#include "backends/cudnn/transformer_kernels.h"

namespace zooparity::cudnn {
namespace {

// One block for each of so many rows, as far as the grid goes.
unsigned BlocksForRows(int64_t rows) { return BlocksFor(rows * kThreads); }

// Folds term(0) to term(count - 1) over a block. Every thread gets the result.
template <typename Term, typename Join>
__device__ double Fold(int64_t count, double start, const Term& term, const Join& join) {
  using Reduce = cub::BlockReduce<double, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ double result;
  double part = start;
  for (int64_t i = threadIdx.x; i < count; i += kThreads) part = join(part, term(i));
  __syncthreads();
  part = Reduce(storage).Reduce(part, join);
  if (threadIdx.x == 0) result = part;
  __syncthreads();
  return result;
}

template <typename Term>
__device__ double Sum(int64_t count, const Term& term) {
  return Fold(count, 0, term, [](double a, double b) { return a + b; });
}

__global__ void Compute(const __grid_constant__ Evaluation evaluation, int64_t size, Elements y) {
  for (int64_t index = FirstIndex(); index < size; index += GridSize()) {
    double stack[Evaluation::kMostDepth];
    for (int i = 0, depth = 0; i < evaluation.count; ++i, ++depth) {
      const Word word = evaluation.words[i];
      depth -= word.arity;
      stack[depth] = word.kind == Word::Kind::kInput ? Load(evaluation.inputs[word.input], index)
                                                     : Evaluate(word, &stack[depth]);
    }
    Store(y, index, static_cast<float>(stack[0]));
  }
}

// Negative if the index picks none.
__device__ int64_t RowAt(const Lookup& lookup, int64_t position) {
  const double whole = trunc(static_cast<double>(lookup.indices[position])),
               rows = static_cast<double>(lookup.rows), row = whole < 0 ? whole + rows : whole;
  return row >= 0 && row < rows ? static_cast<int64_t>(row) : -1;
}

__global__ void Embed(Lookup lookup, const float* weight, float* y) {
  for (int64_t index = FirstIndex(); index < lookup.count * lookup.features; index += GridSize()) {
    const int64_t row = RowAt(lookup, index / lookup.features);
    y[index] = row < 0 ? 0 : weight[row * lookup.features + index % lookup.features];
  }
}

// Each feature has so many threads, which share the positions.
__global__ void EmbedBackward(Lookup lookup, int64_t threads, const float* dy, float* dweight) {
  for (int64_t index = FirstIndex(); index < threads * lookup.features; index += GridSize()) {
    const int64_t feature = index % lookup.features;
    for (int64_t position = index / lookup.features; position < lookup.count; position += threads) {
      const int64_t row = RowAt(lookup, position);
      if (row >= 0)
        atomicAdd(&dweight[row * lookup.features + feature],
                  dy[position * lookup.features + feature]);
    }
  }
}

// One group of a norm whose statistics are known.
struct Group {
  __device__ Group(const GroupNorm& norm, int64_t group)
      : mean(norm.mean == nullptr ? 0 : norm.mean[group]),
        inverse(rsqrt(norm.variance[group] + norm.epsilon)) {}

  __device__ double Normalized(double x) const { return (x - mean) * inverse; }

  double mean, inverse;
};

__device__ int64_t ScaleOf(const GroupNorm& norm, int64_t index) {
  return index / norm.pixels % norm.scales;
}

__global__ void Normalize(GroupNorm norm, const float* beta, Elements y) {
  for (int64_t group = blockIdx.x; group < norm.groups; group += gridDim.x) {
    const int64_t first = group * norm.length;
    const auto x = [&](int64_t i) -> double { return Load(norm.x, first + i); };
    const double mean = norm.mean == nullptr ? 0 : Sum(norm.length, x) / norm.length;
    const double variance =
        Sum(norm.length, [&](int64_t i) { return (x(i) - mean) * (x(i) - mean); }) / norm.length;
    if (threadIdx.x == 0 && norm.mean != nullptr) norm.mean[group] = static_cast<float>(mean);
    if (threadIdx.x == 0) norm.variance[group] = static_cast<float>(variance);
    __syncthreads();
    const Group stored(norm, group);
    for (int64_t i = threadIdx.x; i < norm.length; i += kThreads) {
      const int64_t c = ScaleOf(norm, first + i);
      Store(y, first + i,
            static_cast<float>(norm.gamma[c] * stored.Normalized(x(i)) +
                               (beta == nullptr ? 0 : beta[c])));
    }
  }
}

__global__ void NormalizeBackward(GroupNorm norm, Elements dy, Elements dx) {
  for (int64_t group = blockIdx.x; group < norm.groups; group += gridDim.x) {
    const int64_t first = group * norm.length;
    const Group stored(norm, group);
    const auto normalized = [&](int64_t i) { return stored.Normalized(Load(norm.x, first + i)); };
    const auto scaled = [&](int64_t i) {
      return double{norm.gamma[ScaleOf(norm, first + i)]} * Load(dy, first + i);
    };
    const double offset = norm.mean == nullptr ? 0 : Sum(norm.length, scaled) / norm.length;
    const double slope =
        Sum(norm.length, [&](int64_t i) { return scaled(i) * normalized(i); }) / norm.length;
    for (int64_t i = threadIdx.x; i < norm.length; i += kThreads)
      Store(dx, first + i,
            static_cast<float>((scaled(i) - offset - normalized(i) * slope) * stored.inverse));
  }
}

__global__ void AffineGradients(GroupNorm norm, Elements dy, float* dgamma, float* dbeta) {
  const int64_t terms = norm.groups * norm.length / norm.scales;
  for (int64_t c = blockIdx.x; c < norm.scales; c += gridDim.x) {
    const auto place = [&](int64_t i) {
      return (i / norm.pixels * norm.scales + c) * norm.pixels + i % norm.pixels;
    };
    const double of_beta = Sum(terms, [&](int64_t i) -> double { return Load(dy, place(i)); });
    const double of_gamma = Sum(terms, [&](int64_t i) {
      const int64_t index = place(i);
      return Load(dy, index) * Group(norm, index / norm.length).Normalized(Load(norm.x, index));
    });
    if (threadIdx.x == 0) dgamma[c] = static_cast<float>(of_gamma);
    if (threadIdx.x == 0 && dbeta != nullptr) dbeta[c] = static_cast<float>(of_beta);
  }
}

// The scores of one query.
struct Row {
  __device__ Row(const Scores& scores, int64_t row)
      : products(scores.products + row * scores.keys),
        mask(scores.mask),
        stride(scores.mask_strides[3]),
        scale(scores.scale) {
    const int64_t head = row / scores.queries;
    if (mask == nullptr) return;
    mask += head / scores.heads * scores.mask_strides[0] +
            head % scores.heads * scores.mask_strides[1] +
            row % scores.queries * scores.mask_strides[2];
  }

  __device__ float operator()(int64_t key) const {
    return fmaf(scale, products[key], mask == nullptr ? 0 : mask[key * stride]);
  }

  float* products;
  const float* mask;
  int64_t stride;
  float scale;
};

__global__ void Weigh(Scores scores) {
  for (int64_t index = blockIdx.x; index < scores.rows; index += gridDim.x) {
    const Row row(scores, index);
    const auto largest = static_cast<float>(
        Fold(scores.keys, -INFINITY, row, [](double a, double b) { return fmax(a, b); }));
    // Each thread meets the same keys in both loops.
    const auto sum = static_cast<float>(Sum(
        scores.keys, [&](int64_t key) { return row.products[key] = expf(row(key) - largest); }));
    for (int64_t key = threadIdx.x; key < scores.keys; key += kThreads) row.products[key] /= sum;
    if (threadIdx.x == 0 && scores.log_sums != nullptr)
      scores.log_sums[index] = largest + logf(sum);
  }
}

__global__ void WeighBackward(Scores scores, const float* y, const float* dy, int64_t features,
                              float* gradients) {
  for (int64_t index = blockIdx.x; index < scores.rows; index += gridDim.x) {
    const Row row(scores, index);
    const int64_t first = index * features;
    const auto offset = static_cast<float>(
        Sum(features, [&](int64_t k) { return double{dy[first + k]} * y[first + k]; }));
    for (int64_t key = threadIdx.x; key < scores.keys; key += kThreads) {
      const float weight = row.products[key] = expf(row(key) - scores.log_sums[index]);
      float& gradient = gradients[index * scores.keys + key];
      gradient = scores.scale * weight * (gradient - offset);
    }
  }
}

}  // namespace

Launch LaunchFormula(cudaStream_t stream, const Evaluation& evaluation, int64_t size, Elements y) {
  return Start(Compute, BlocksFor(size), kThreads, stream, evaluation, size, y);
}

Launch LaunchEmbedding(cudaStream_t stream, const Lookup& lookup, const float* weight, float* y) {
  return Start(Embed, BlocksFor(lookup.count * lookup.features), kThreads, stream, lookup, weight,
               y);
}

Launch LaunchEmbeddingBackward(cudaStream_t stream, const Lookup& lookup, bool is_ordered,
                               const float* dy, float* dweight) {
  const int64_t threads = is_ordered ? 1 : lookup.count;
  return Start(EmbedBackward, BlocksFor(threads * lookup.features), kThreads, stream, lookup,
               threads, dy, dweight);
}

Launch LaunchGroupNorm(cudaStream_t stream, const GroupNorm& norm, const float* beta, Elements y) {
  return Start(Normalize, BlocksForRows(norm.groups), kThreads, stream, norm, beta, y);
}

Launch LaunchGroupNormBackward(cudaStream_t stream, const GroupNorm& norm, Elements dy,
                               Elements dx) {
  return Start(NormalizeBackward, BlocksForRows(norm.groups), kThreads, stream, norm, dy, dx);
}

Launch LaunchAffineGradients(cudaStream_t stream, const GroupNorm& norm, Elements dy, float* dgamma,
                             float* dbeta) {
  return Start(AffineGradients, BlocksForRows(norm.scales), kThreads, stream, norm, dy, dgamma,
               dbeta);
}

Launch LaunchAttentionWeights(cudaStream_t stream, const Scores& scores) {
  return Start(Weigh, BlocksForRows(scores.rows), kThreads, stream, scores);
}

Launch LaunchAttentionWeightsBackward(cudaStream_t stream, const Scores& scores, const float* y,
                                      const float* dy, int64_t features, float* gradients) {
  return Start(WeighBackward, BlocksForRows(scores.rows), kThreads, stream, scores, y, dy, features,
               gradients);
}

}  // namespace zooparity::cudnn
