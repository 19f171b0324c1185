#include "backends/cudnn/launch.cuh"
#include "backends/cudnn/layer_kernels.h"

namespace zooparity::cudnn {
namespace {

struct Point {
  float value;
  float slope;
};

__device__ Point Clip(float x, float least, float most) {
  return {x < least ? least : x > most ? most : x, x > least && x < most ? 1.0F : 0.0F};
}

__device__ Point Ramp(float x, float alpha, float beta) {
  const Point clipped = Clip(alpha * x + beta, 0, 1);
  return {clipped.value, alpha * clipped.slope};
}

__device__ Point Gate(Function::Kind kind, float x) {
  constexpr float kRootOf2OverPi = 0.7978845608F, kCubic = 0.044715F;
  if (kind == Function::Kind::kHardSwish) return Ramp(x, 1.0F / 6, 0.5F);
  if (kind == Function::Kind::kGelu) return {normcdff(x), kRootOf2OverPi / 2 * expf(-x * x / 2)};
  const bool is_silu = kind == Function::Kind::kSilu;
  const float z = is_silu ? x : 2 * kRootOf2OverPi * x * (1 + kCubic * x * x);
  const float gate = 1 / (1 + expf(-z)), slope = gate * (1 - gate);
  return {gate, is_silu ? slope : slope * 2 * kRootOf2OverPi * (1 + 3 * kCubic * x * x)};
}

__device__ Point Evaluate(const Function& function, float x) {
  if (function.kind == Function::Kind::kClip) return Clip(x, function.alpha, function.beta);
  if (function.kind == Function::Kind::kHardSigmoid) return Ramp(x, function.alpha, function.beta);
  if (function.kind == Function::Kind::kLeakyRelu)
    return x > 0 ? Point{x, 1} : Point{function.alpha * x, function.alpha};
  const Point gate = Gate(function.kind, x);
  return {x * gate.value, gate.value + x * gate.slope};
}

template <int kWidth>
__global__ void Activate(Function function, Elements x, Elements dy, int64_t runs,
                         Elements result) {
  for (int64_t index = FirstIndex(); index < runs; index += GridSize()) {
    Run<float, kWidth> values = LoadRun<kWidth>(x, index);
    const Run<float, kWidth> gradients =
        dy.address == nullptr ? values : LoadRun<kWidth>(dy, index);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      const Point point = Evaluate(function, values.each[i]);
      values.each[i] = dy.address == nullptr ? point.value : point.slope * gradients.each[i];
    }
    StoreRun(result, index, values);
  }
}

struct Window {
  float sum = 0;
  float divisor = 0;
  float maximum = 0;
  // The pixel of the first maximum.
  int64_t largest = -1;
};

// The product of one number of each axis.
__host__ __device__ int64_t Product(const DilatedPooling& pooling,
                                    int64_t DilatedPooling::Axis::*number) {
  return pooling.axes[0].*number * pooling.axes[1].*number * pooling.axes[2].*number;
}

// The pixel under one tap of a window, or -1 for padding.
__device__ int64_t PixelUnder(const DilatedPooling& pooling, int64_t window, int64_t tap) {
  int64_t pixel = 0, stride = 1;
  for (int i = 2; i >= 0; --i) {
    const DilatedPooling::Axis& axis = pooling.axes[i];
    const int64_t input =
        window % axis.outputs * axis.stride - axis.padding + tap % axis.size * axis.dilation;
    if (input < 0 || input >= axis.inputs) return -1;
    pixel += input * stride;
    stride *= axis.inputs;
    window /= axis.outputs;
    tap /= axis.size;
  }
  return pixel;
}

// The window that has a pixel under one tap, or -1.
__device__ int64_t WindowOver(const DilatedPooling& pooling, int64_t pixel, int64_t tap) {
  int64_t window = 0, stride = 1;
  for (int i = 2; i >= 0; --i) {
    const DilatedPooling::Axis& axis = pooling.axes[i];
    const int64_t start = pixel % axis.inputs + axis.padding - tap % axis.size * axis.dilation;
    if (start < 0 || start % axis.stride != 0 || start / axis.stride >= axis.outputs) return -1;
    window += start / axis.stride * stride;
    stride *= axis.outputs;
    pixel /= axis.inputs;
    tap /= axis.size;
  }
  return window;
}

__device__ Window Scan(const DilatedPooling& pooling, Elements x, int64_t plane, int64_t output) {
  const int64_t first = plane * Product(pooling, &DilatedPooling::Axis::inputs);
  Window window;
  for (int64_t tap = 0; tap < Product(pooling, &DilatedPooling::Axis::size); ++tap) {
    const int64_t pixel = PixelUnder(pooling, output, tap);
    if (pixel >= 0 || !pooling.exclude_padding) window.divisor += 1;
    if (pixel < 0) continue;
    const float value = Load(x, first + pixel);
    window.sum += value;
    if (window.largest < 0 || value > window.maximum) {
      window.maximum = value;
      window.largest = pixel;
    }
  }
  return window;
}

__global__ void Pool(DilatedPooling pooling, Elements x, Elements y) {
  const int64_t outputs = Product(pooling, &DilatedPooling::Axis::outputs);
  for (int64_t index = FirstIndex(); index < pooling.planes * outputs; index += GridSize()) {
    const Window window = Scan(pooling, x, index / outputs, index % outputs);
    Store(y, index, pooling.is_average ? window.sum / window.divisor : window.maximum);
  }
}

// Each pixel collects from its windows, so there are no atomics and the bits repeat.
__global__ void PoolBackward(DilatedPooling pooling, Elements x, Elements dy, Elements dx) {
  const int64_t inputs = Product(pooling, &DilatedPooling::Axis::inputs),
                outputs = Product(pooling, &DilatedPooling::Axis::outputs);
  for (int64_t index = FirstIndex(); index < pooling.planes * inputs; index += GridSize()) {
    const int64_t plane = index / inputs, pixel = index % inputs;
    float sum = 0;
    for (int64_t tap = 0; tap < Product(pooling, &DilatedPooling::Axis::size); ++tap) {
      const int64_t output = WindowOver(pooling, pixel, tap);
      if (output < 0) continue;
      const Window window = Scan(pooling, x, plane, output);
      const float gradient = Load(dy, plane * outputs + output);
      sum += pooling.is_average        ? gradient / window.divisor
             : window.largest == pixel ? gradient
                                       : 0;
    }
    Store(dx, index, sum);
  }
}

__global__ void Fold(Folding fold, float* weight, float* bias) {
  for (int64_t index = FirstIndex(); index < fold.channels * fold.filter_size;
       index += GridSize()) {
    const int64_t c = index / fold.filter_size;
    const float scale = fold.gamma[c] / sqrtf(fold.variance[c] + fold.epsilon);
    weight[index] = scale * fold.weight[index];
    if (index % fold.filter_size == 0)
      bias[c] = scale * ((fold.bias == nullptr ? 0 : fold.bias[c]) - fold.mean[c]) + fold.beta[c];
  }
}

// Adds the terms of the axes from `kAxis` on, for `kLength` neighbours along the last.
template <int kAxis, int kLength>
__device__ void Gather(const Resampling& resampling, const int64_t* at, const float* x,
                       float weight, float (&sums)[kLength]) {
  if constexpr (kAxis == 4) {
    for (int i = 0; i < kLength; ++i) sums[i] += weight * x[i * resampling.axes[3].input_stride];
  } else {
    const Resampling::Axis& axis = resampling.axes[kAxis];
    if (axis.starts == nullptr)
      return Gather<kAxis + 1>(resampling, at, x + at[kAxis] * axis.input_stride, weight, sums);
    for (int32_t tap = axis.starts[at[kAxis]]; tap < axis.starts[at[kAxis] + 1]; ++tap) {
      Gather<kAxis + 1>(resampling, at, x + axis.sources[tap] * axis.input_stride,
                        weight * axis.weights[tap], sums);
    }
  }
}

// A thread takes `kLength` elements. If those are several, the last axis must be the identity.
template <typename Index, int kLength>
__global__ void Resample(Resampling resampling, const float* x, int64_t runs, float* y) {
  for (int64_t run = FirstIndex(); run < runs; run += GridSize()) {
    int64_t at[4];
    auto rest = static_cast<Index>(run * kLength);
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      const auto length = static_cast<Index>(resampling.axes[axis].length);
      at[axis] = rest % length;
      rest /= length;
    }
    Run<float, kLength> sums{};
    Gather<0>(resampling, at, x, 1, sums.each);
    reinterpret_cast<Run<float, kLength>*>(y)[run] = sums;
  }
}

}  // namespace

Launch LaunchActivation(cudaStream_t stream, const Function& function, Elements x, Elements dy,
                        int64_t size, Elements result) {
  if (size % kRun == 0 && StartsARun(x) && StartsARun(dy) && StartsARun(result)) {
    return Start(Activate<kRun>, BlocksFor(size / kRun), kThreads, stream, function, x, dy,
                 size / kRun, result);
  }
  return Start(Activate<1>, BlocksFor(size), kThreads, stream, function, x, dy, size, result);
}

Launch LaunchPooling(cudaStream_t stream, const DilatedPooling& pooling, Elements x, Elements y) {
  const int64_t size = pooling.planes * Product(pooling, &DilatedPooling::Axis::outputs);
  return Start(Pool, BlocksFor(size), kThreads, stream, pooling, x, y);
}

Launch LaunchPoolingBackward(cudaStream_t stream, const DilatedPooling& pooling, Elements x,
                             Elements dy, Elements dx) {
  const int64_t size = pooling.planes * Product(pooling, &DilatedPooling::Axis::inputs);
  return Start(PoolBackward, BlocksFor(size), kThreads, stream, pooling, x, dy, dx);
}

Launch LaunchFold(cudaStream_t stream, const Folding& folding, float* weight, float* bias) {
  return Start(Fold, BlocksFor(folding.channels * folding.filter_size), kThreads, stream, folding,
               weight, bias);
}

Launch LaunchResample(cudaStream_t stream, const Resampling& resampling, const float* x, float* y) {
  int64_t size = 1;
  for (const Resampling::Axis& axis : resampling.axes) size *= axis.length;
  const Resampling::Axis& last = resampling.axes[3];
  if (size <= UINT32_MAX && last.starts == nullptr && last.length % kRun == 0 && StartsARun({y})) {
    return Start(Resample<uint32_t, kRun>, BlocksFor(size / kRun), kThreads, stream, resampling, x,
                 size / kRun, y);
  }
  return Start(size <= UINT32_MAX ? Resample<uint32_t, 1> : Resample<int64_t, 1>, BlocksFor(size),
               kThreads, stream, resampling, x, size, y);
}

}  // namespace zooparity::cudnn
