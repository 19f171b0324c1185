#ifndef ZOOPARITY_BACKENDS_ONEDNN_API_H_
#define ZOOPARITY_BACKENDS_ONEDNN_API_H_

#include <oneapi/dnnl/dnnl.hpp>

#include <optional>
#include <vector>

// oneDNN's API as version 3 has it. All that differs in version 2 is in this file.

namespace zooparity::onednn {

using Desc = dnnl::memory::desc;
using Dims = dnnl::memory::dims;
using Tag = dnnl::memory::format_tag;

inline const dnnl::engine& Cpu() {
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

// Of every primitive. The scratchpad is ours, so that it is accounted for and never shared; strict
// arithmetic overrides an inherited ONEDNN_DEFAULT_FPMATH_MODE.
inline dnnl::primitive_attr StrictAttributes(const dnnl::post_ops& chain = {}) {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  attributes.set_post_ops(chain);
  return attributes;
}

// The search for a backward primitive's next implementation reads the forward one, and does not
// keep it alive.
template <typename Primitive>
struct WithForward : Primitive::primitive_desc {
  dnnl::primitive_desc_base forward;
};

struct Blocking {
  Dims strides;
  Dims block_axes;
  Dims block_sizes;
};

#if DNNL_VERSION_MAJOR >= 3

using PoolingForward = dnnl::pooling_forward;
using PoolingBackward = dnnl::pooling_backward;
using SoftmaxForward = dnnl::softmax_forward;
using SoftmaxBackward = dnnl::softmax_backward;

inline Blocking BlockingOf(const Desc& desc) {
  return {desc.get_strides(), desc.get_inner_idxs(), desc.get_inner_blks()};
}
inline Dims DimsOf(const Desc& desc) { return desc.get_dims(); }
inline dnnl::memory::data_type TypeOf(const Desc& desc) { return desc.get_data_type(); }

inline constexpr bool kBatchNormBackwardTakesShift = false;
inline constexpr std::optional<dnnl::cpu_isa> kAvx512Fp16 = dnnl::cpu_isa::avx512_core_fp16;

inline void AppendEltwise(dnnl::algorithm algorithm, float alpha, float beta,
                          dnnl::post_ops& chain) {
  chain.append_eltwise(algorithm, alpha, beta);
}

template <typename Primitive, typename... Args>
typename Primitive::primitive_desc DescribeFused(const dnnl::post_ops& chain, const Args&... args) {
  return typename Primitive::primitive_desc(Cpu(), args..., StrictAttributes(chain));
}

template <typename Primitive, typename... Args>
typename Primitive::primitive_desc Describe(const Args&... args) {
  return DescribeFused<Primitive>({}, args...);
}

template <typename Primitive, typename Hint, typename... Args>
WithForward<Primitive> DescribeBackward(const Hint& forward, const Args&... args) {
  return {Describe<Primitive>(args..., forward), forward};
}

// For sum and concat.
template <typename Primitive, typename... Args>
typename Primitive::primitive_desc DescribeJoin(const Args&... args) {
  return Describe<Primitive>(args...);
}

inline constexpr std::optional<dnnl::algorithm> kHardSigmoid = dnnl::algorithm::eltwise_hardsigmoid;

// For eltwise, LRN and batch norm, whose images all have the layout `data`. Version 3 names it once
// for each of them.
template <typename Primitive, typename... Args>
auto DescribeUnary(dnnl::algorithm algorithm, const Desc& data, const Args&... args) {
  return Describe<Primitive>(dnnl::prop_kind::forward_training, algorithm, data, data, args...);
}

template <typename Primitive, typename Hint, typename... Args>
auto DescribeUnaryBackward(const Hint& forward, dnnl::algorithm algorithm, const Desc& data,
                           const Args&... args) {
  return DescribeBackward<Primitive>(forward, algorithm, data, data, data, args...);
}

inline auto DescribeBatchNorm(dnnl::prop_kind kind, const Desc& data, float epsilon,
                              dnnl::normalization_flags flags) {
  return Describe<dnnl::batch_normalization_forward>(kind, data, data, epsilon, flags);
}

inline auto DescribeBatchNormBackward(const Desc& data, float epsilon,
                                      dnnl::normalization_flags flags) {
  return DescribeBackward<dnnl::batch_normalization_backward>(
      DescribeBatchNorm(dnnl::prop_kind::forward_training, data, epsilon, flags),
      dnnl::prop_kind::backward, data, data, data, epsilon, flags);
}

#else

using PoolingForward = dnnl::pooling_v2_forward;
using PoolingBackward = dnnl::pooling_v2_backward;
using SoftmaxForward = dnnl::softmax_v2_forward;
using SoftmaxBackward = dnnl::softmax_v2_backward;

inline Blocking BlockingOf(const Desc& desc) {
  const dnnl_blocking_desc_t& blocking = desc.data.format_desc.blocking;
  return {{blocking.strides, blocking.strides + desc.data.ndims},
          {blocking.inner_idxs, blocking.inner_idxs + blocking.inner_nblks},
          {blocking.inner_blks, blocking.inner_blks + blocking.inner_nblks}};
}
inline Dims DimsOf(const Desc& desc) { return desc.dims(); }
inline dnnl::memory::data_type TypeOf(const Desc& desc) { return desc.data_type(); }

// No gradient depends on it, but it is counted among the arguments.
inline constexpr bool kBatchNormBackwardTakesShift = true;
inline constexpr std::optional<dnnl::cpu_isa> kAvx512Fp16;

inline void AppendEltwise(dnnl::algorithm algorithm, float alpha, float beta,
                          dnnl::post_ops& chain) {
  chain.append_eltwise(1, algorithm, alpha, beta);
}

template <typename Primitive, typename... Args>
typename Primitive::primitive_desc DescribeFused(const dnnl::post_ops& chain, const Args&... args) {
  return {typename Primitive::desc(args...), StrictAttributes(chain), Cpu()};
}

template <typename Primitive, typename... Args>
typename Primitive::primitive_desc Describe(const Args&... args) {
  return DescribeFused<Primitive>({}, args...);
}

template <typename Primitive, typename Hint, typename... Args>
WithForward<Primitive> DescribeBackward(const Hint& forward, const Args&... args) {
  return {{typename Primitive::desc(args...), StrictAttributes(), Cpu(), forward}, forward};
}

template <typename Primitive, typename... Args>
typename Primitive::primitive_desc DescribeJoin(const Args&... args) {
  return {args..., Cpu(), StrictAttributes()};
}

inline constexpr std::optional<dnnl::algorithm> kHardSigmoid;

template <typename Primitive, typename... Args>
auto DescribeUnary(dnnl::algorithm algorithm, const Desc& data, const Args&... args) {
  return Describe<Primitive>(dnnl::prop_kind::forward_training, algorithm, data, args...);
}

template <typename Primitive, typename Hint, typename... Args>
auto DescribeUnaryBackward(const Hint& forward, dnnl::algorithm algorithm, const Desc& data,
                           const Args&... args) {
  return DescribeBackward<Primitive>(forward, algorithm, data, data, args...);
}

inline auto DescribeBatchNorm(dnnl::prop_kind kind, const Desc& data, float epsilon,
                              dnnl::normalization_flags flags) {
  return Describe<dnnl::batch_normalization_forward>(kind, data, epsilon, flags);
}

inline auto DescribeBatchNormBackward(const Desc& data, float epsilon,
                                      dnnl::normalization_flags flags) {
  return DescribeBackward<dnnl::batch_normalization_backward>(
      DescribeBatchNorm(dnnl::prop_kind::forward_training, data, epsilon, flags),
      dnnl::prop_kind::backward, data, data, epsilon, flags);
}

#endif

inline dnnl::error Unimplemented(const char* what) { return {dnnl_unimplemented, what}; }

#if DNNL_VERSION_MAJOR > 3 || (DNNL_VERSION_MAJOR == 3 && DNNL_VERSION_MINOR >= 4)

// The worker must still start with an earlier library that lacks these.
#pragma weak dnnl_layer_normalization_forward_primitive_desc_create_v2
#pragma weak dnnl_layer_normalization_backward_primitive_desc_create_v2
#pragma weak dnnl_group_normalization_forward_primitive_desc_create
#pragma weak dnnl_group_normalization_backward_primitive_desc_create

inline void RequireNorms() {
  if (dnnl::version()->minor < 4 && dnnl::version()->major == 3)
    throw Unimplemented("with this worker, layer and group norm need version 3.4");
}

inline auto DescribeGroupNorm(const Desc& data, int64_t groups, float epsilon,
                              dnnl::normalization_flags flags) {
  RequireNorms();
  return Describe<dnnl::group_normalization_forward>(dnnl::prop_kind::forward_training, data, data,
                                                     groups, epsilon, flags);
}

inline auto DescribeGroupNormBackward(const Desc& data, int64_t groups, float epsilon,
                                      dnnl::normalization_flags flags) {
  return DescribeBackward<dnnl::group_normalization_backward>(
      DescribeGroupNorm(data, groups, epsilon, flags), dnnl::prop_kind::backward, data, data, data,
      groups, epsilon, flags);
}

#else

inline void RequireNorms() {}

template <typename... Args>
dnnl::primitive_desc DescribeGroupNorm(const Args&... /*args*/) {
  throw Unimplemented("group norm needs version 3.4");
}

template <typename... Args>
dnnl::primitive_desc DescribeGroupNormBackward(const Args&... args) {
  return DescribeGroupNorm(args...);
}

#endif

inline dnnl::normalization_flags RmsFlags() {
#if DNNL_VERSION_MAJOR > 3 || (DNNL_VERSION_MAJOR == 3 && DNNL_VERSION_MINOR >= 9)
  if (dnnl::version()->major > 3 || dnnl::version()->minor >= 9)
    return dnnl::normalization_flags::rms_norm | dnnl::normalization_flags::use_scale;
#endif
  throw Unimplemented("RMS norm needs version 3.9");
}

inline auto DescribeLayerNorm(const Desc& data, float epsilon, dnnl::normalization_flags flags) {
  RequireNorms();
  constexpr auto kKind = dnnl::prop_kind::forward_training;
#if DNNL_VERSION_MAJOR >= 3
  return Describe<dnnl::layer_normalization_forward>(kKind, data, data, epsilon, flags);
#else
  return Describe<dnnl::layer_normalization_forward>(kKind, data, epsilon, flags);
#endif
}

inline auto DescribeLayerNormBackward(const Desc& data, float epsilon,
                                      dnnl::normalization_flags flags) {
  const auto forward = DescribeLayerNorm(data, epsilon, flags);
  constexpr auto kKind = dnnl::prop_kind::backward;
#if DNNL_VERSION_MAJOR >= 3
  return DescribeBackward<dnnl::layer_normalization_backward>(forward, kKind, data, data, data,
                                                              epsilon, flags);
#else
  return DescribeBackward<dnnl::layer_normalization_backward>(forward, kKind, data, data, epsilon,
                                                              flags);
#endif
}

// Both are along the channels.
inline auto DescribeSoftmax(dnnl::algorithm algorithm, const Desc& data) {
  return Describe<SoftmaxForward>(dnnl::prop_kind::forward_training, algorithm, data, data, 1);
}

inline auto DescribeSoftmaxBackward(dnnl::algorithm algorithm, const Desc& data) {
  return DescribeBackward<SoftmaxBackward>(DescribeSoftmax(algorithm, data), algorithm, data, data,
                                           data, 1);
}

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_API_H_
