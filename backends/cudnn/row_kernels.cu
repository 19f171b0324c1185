#include "backends/cudnn/launch.cuh"
#include "backends/cudnn/row_kernels.h"

namespace zooparity::cudnn {
namespace {

// A block sums so many columns at a time, and its threads share the rows.
constexpr int kColumns = 32, kSharers = kThreads / kColumns;

__host__ __device__ int64_t StripsOf(const Rows& rows) {
  return (rows.length + kColumns - 1) / kColumns;
}

template <int kWidth>
__global__ void AddToRows(Rows rows, Elements addend, Elements y) {
  const int64_t runs = rows.length / kWidth, step = GridSize() % runs;
  int64_t place = FirstIndex() % runs;
  for (int64_t index = FirstIndex(); index < rows.count * runs; index += GridSize()) {
    Run<float, kWidth> values = LoadRun<kWidth>(rows.elements, index);
    const Run<float, kWidth> added = LoadRun<kWidth>(addend, place);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) values.each[i] += added.each[i];
    StoreRun(y, index, values);
    place += place + step < runs ? step : step - runs;
  }
}

__global__ void SumRows(Rows rows, int parts, Elements sums) {
  __shared__ float shares[kSharers][kColumns];
  const unsigned lane = threadIdx.x % kColumns, sharer = threadIdx.x / kColumns;
  const int64_t strips = StripsOf(rows);
  for (int64_t block = blockIdx.x; block < parts * strips; block += gridDim.x) {
    const int64_t part = block / strips, column = block % strips * kColumns + lane,
                  end = column < rows.length ? rows.count * (part + 1) / parts : 0;
    float sum = 0;
#pragma unroll 4
    for (int64_t row = rows.count * part / parts + sharer; row < end; row += kSharers)
      sum += Load(rows.elements, row * rows.length + column);
    shares[sharer][lane] = sum;
    __syncthreads();
    if (sharer == 0 && column < rows.length) {
      for (int other = 1; other < kSharers; ++other) sum += shares[other][lane];
      Store(sums, part * rows.length + column, sum);
    }
    __syncthreads();
  }
}

}  // namespace

Launch LaunchAddToRows(cudaStream_t stream, const Rows& rows, Elements addend, Elements y) {
  const int64_t size = rows.count * rows.length;
  if (rows.length % kRun == 0 && StartsARun(rows.elements) && StartsARun(addend) && StartsARun(y))
    return Start(AddToRows<kRun>, BlocksFor(size / kRun), kThreads, stream, rows, addend, y);
  return Start(AddToRows<1>, BlocksFor(size), kThreads, stream, rows, addend, y);
}

Launch LaunchSumRows(cudaStream_t stream, const Rows& rows, int parts, Elements sums) {
  return Start(SumRows, BlocksFor(parts * StripsOf(rows) * kThreads), kThreads, stream, rows, parts,
               sums);
}

}  // namespace zooparity::cudnn
