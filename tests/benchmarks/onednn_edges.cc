// Shows what sweeps and the conformance suite found in oneDNN, with the library alone: no worker,
// guard zone or bound of ours has a part in it. Vary ONEDNN_MAX_CPU_ISA.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <numeric>
#include <string>
#include <unordered_map>
#include <vector>

#include "backends/onednn/api.h"

namespace zooparity::onednn {
namespace {

constexpr auto kF32 = dnnl::memory::data_type::f32;
constexpr auto kTraining = dnnl::prop_kind::forward_training;

template <typename Primitive>
void Select(const std::string& implementation, Primitive& primitive) {
  while (!std::string(primitive.impl_info_str()).starts_with(implementation)) {
    if (!primitive.next_impl()) throw std::runtime_error(implementation + " is not on offer");
  }
}

void Execute(const dnnl::primitive_desc_base& primitive,
             std::unordered_map<int, dnnl::memory> arguments) {
  arguments[DNNL_ARG_SCRATCHPAD] = {primitive.scratchpad_desc(), Cpu()};
  dnnl::stream stream(Cpu());
  dnnl::primitive(primitive.get()).execute(stream, arguments);
  stream.wait();
}

// Resizes two channels of the numbers from 1 on. It also prints the 4 floats behind the result,
// which begin as -1.
void Resize(const std::string& implementation, Tag layout, int64_t from_height, int64_t to_height) {
  const Desc x({1, 2, from_height, 1}, kF32, layout), y({1, 2, to_height, 1}, kF32, layout);
  auto primitive =
      Describe<dnnl::resampling_forward>(kTraining, dnnl::algorithm::resampling_nearest, x, y);
  Select(implementation, primitive);
  std::vector<float> from(64), to(64, -1);
  std::iota(from.begin(), from.end(), 1.0F);
  Execute(primitive,
          {{DNNL_ARG_SRC, {x, Cpu(), from.data()}}, {DNNL_ARG_DST, {y, Cpu(), to.data()}}});
  for (int i = 0; i < 2 * to_height + 4; ++i)
    std::cout << (i == 2 * to_height ? "| " : "") << to[i] << " ";
}

// 400 windows lie over the middle pixel, which is the maximum of each. Prints its gradient.
void PoolBack(const std::string& implementation, dnnl::algorithm kind, dnnl::memory::data_type type,
              float gradient) {
  const auto filled = [type](const Dims& dims, float value, float middle) {
    std::vector<float> values(dims[1] * dims[2] * dims[3], value);
    std::fill_n(&values[dims[2] * dims[3] / 2 * dims[1]], dims[1], middle);
    dnnl::memory wide({dims, kF32, Tag::nhwc}, Cpu(), values.data()),
        narrow({dims, type, Tag::nChw16c}, Cpu());
    dnnl::reorder(wide, narrow).execute(dnnl::stream(Cpu()), wide, narrow);
    return narrow;
  };
  dnnl::memory x = filled({1, 16, 39, 39}, 0, 1), y = filled({1, 16, 20, 20}, 0, 0),
               dy = filled({1, 16, 20, 20}, gradient, gradient);
  const Dims strides = {1, 1}, window = {20, 20}, none = {0, 0};
  const auto forward = Describe<PoolingForward>(kTraining, kind, x.get_desc(), y.get_desc(),
                                                strides, window, none, none, none);
  auto backward = DescribeBackward<PoolingBackward>(forward, kind, x.get_desc(), y.get_desc(),
                                                    strides, window, none, none, none);
  Select(implementation, backward);
  const dnnl::memory workspace(forward.workspace_desc(), Cpu());
  Execute(forward, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}, {DNNL_ARG_WORKSPACE, workspace}});
  Execute(backward,
          {{DNNL_ARG_DIFF_DST, dy}, {DNNL_ARG_DIFF_SRC, x}, {DNNL_ARG_WORKSPACE, workspace}});
  dnnl::memory dx({DimsOf(x.get_desc()), kF32, Tag::nhwc}, Cpu());
  dnnl::reorder(x, dx).execute(dnnl::stream(Cpu()), x, dx);
  std::cout << static_cast<const float*>(dx.get_data_handle())[size_t{39} * 39 / 2 * 16];
}

void AddToDepthwise(const std::string& implementation) {
  const Desc image({1, 23, 1, 2}, kF32, Tag::nhwc), weight({23, 1, 1, 1, 1}, kF32, Tag::any);
  dnnl::post_ops chain;
  chain.append_sum();
  auto primitive = DescribeFused<dnnl::convolution_forward>(
      chain, kTraining, dnnl::algorithm::convolution_direct, image, weight, image, Dims{1, 1},
      Dims{0, 0}, Dims{0, 0});
  Select(implementation, primitive);
  Execute(primitive, {{DNNL_ARG_SRC, {image, Cpu()}},
                      {DNNL_ARG_WEIGHTS, {primitive.weights_desc(), Cpu()}},
                      {DNNL_ARG_DST, {image, Cpu()}}});
  std::cout << "ran";
}

// Attention's scores: 2 x 4 products of zeros in bf16, and one mask for them all, which holds the
// numbers from 0 on. Prints how many scores are not the mask's.
void MaskScores(const std::string& implementation, int64_t length, int64_t features) {
  constexpr auto kBf16 = dnnl::memory::data_type::bf16;
  const Desc queries({2, 4, length, features}, kBf16, Tag::abcd),
      keys({2, 4, features, length}, kBf16, Tag::abdc),
      scores({2, 4, length, length}, kF32, Tag::abcd), scale({1, 1, 1, 1}, kF32, Tag::abcd),
      mask({1, 1, length, length}, kF32, Tag::abcd);
  dnnl::post_ops after;
  after.append_binary(dnnl::algorithm::binary_mul, scale);
  after.append_binary(dnnl::algorithm::binary_add, mask);
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(after);
  dnnl::matmul::primitive_desc primitive(Cpu(), queries, keys, scores, attributes);
  Select(implementation, primitive);
  std::vector<float> zeros(8 * length * features), result(8 * length * length), numbers = result;
  std::iota(numbers.begin(), numbers.end(), 0.0F);
  Execute(primitive,
          {{DNNL_ARG_SRC, {queries, Cpu(), zeros.data()}},
           {DNNL_ARG_WEIGHTS, {keys, Cpu(), zeros.data()}},
           {DNNL_ARG_DST, {scores, Cpu(), result.data()}},
           {DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, {scale, Cpu(), &numbers[1]}},
           {DNNL_ARG_ATTR_MULTIPLE_POST_OP(1) | DNNL_ARG_SRC_1, {mask, Cpu(), numbers.data()}}});
  int wrong = 0;
  for (int64_t i = 0; i < std::ssize(result); ++i)
    wrong += result[i] == numbers[i % (length * length)] ? 0 : 1;
  std::cout << wrong << " of " << result.size() << " are wrong, by " << primitive.impl_info_str();
}

// The gradient of an RMS norm of (3, 4), where dy is (1, 0). Its finite difference follows.
void NormalizeRmsBack(const std::string& implementation) {
  const Desc data({1, 2}, kF32, Tag::ab), scales({2}, kF32, Tag::a);
  const auto forward = DescribeLayerNorm(data, 0, RmsFlags());
  auto backward = DescribeLayerNormBackward(data, 0, RmsFlags());
  Select(implementation, backward);
  std::vector<float> x = {3, 4}, y(2), dy = {1, 0}, dx(2), gamma = {1, 1};
  const std::unordered_map<int, dnnl::memory> shared = {
      {DNNL_ARG_SRC, {data, Cpu(), x.data()}},
      {DNNL_ARG_SCALE, {scales, Cpu(), gamma.data()}},
      {DNNL_ARG_VARIANCE, {forward.variance_desc(), Cpu()}}};
  auto forward_arguments = shared, backward_arguments = shared;
  forward_arguments[DNNL_ARG_DST] = {data, Cpu(), y.data()};
  backward_arguments.insert({{DNNL_ARG_DIFF_DST, {data, Cpu(), dy.data()}},
                             {DNNL_ARG_DIFF_SRC, {data, Cpu(), dx.data()}},
                             {DNNL_ARG_DIFF_SCALE, {scales, Cpu()}}});
  Execute(forward, forward_arguments);
  Execute(backward, backward_arguments);
  const float before = y[0];
  x[0] += 0.001F;
  Execute(forward, forward_arguments);
  std::cout << dx[0] << ", for " << (y[0] - before) / 0.001F;
}

// One pixel of 33 channels, which are two whole blocks and a tail. Prints the gradient of channels
// 8, 24 and 32.
void NormalizeBack(const std::string& implementation) {
  constexpr auto kAcross = dnnl::algorithm::lrn_across_channels;
  const Desc data({1, 33, 1, 1}, kF32, Tag::nhwc);
  auto forward = DescribeUnary<dnnl::lrn_forward>(kAcross, data, 7, 0.3F, 0.75F, 1.5F);
  Select(implementation, forward);
  auto backward =
      DescribeUnaryBackward<dnnl::lrn_backward>(forward, kAcross, data, 7, 0.3F, 0.75F, 1.5F);
  Select(implementation, backward);
  std::vector<float> x(33), dy(33), dx(33);
  for (int c = 0; c < 33; ++c) {
    x[c] = static_cast<float>(c % 5 + 1);
    dy[c] = static_cast<float>(c % 3 + 1);
  }
  const dnnl::memory source(data, Cpu(), x.data()), workspace(forward.workspace_desc(), Cpu());
  Execute(forward,
          {{DNNL_ARG_SRC, source}, {DNNL_ARG_DST, {data, Cpu()}}, {DNNL_ARG_WORKSPACE, workspace}});
  Execute(backward, {{DNNL_ARG_SRC, source},
                     {DNNL_ARG_DIFF_DST, {data, Cpu(), dy.data()}},
                     {DNNL_ARG_DIFF_SRC, {data, Cpu(), dx.data()}},
                     {DNNL_ARG_WORKSPACE, workspace}});
  std::cout << dx[8] << " " << dx[24] << " " << dx[32];
}

// In a process of its own, since it may crash.
void Show(const std::string& what, const std::function<void()>& run) {
  std::cout << what << ": " << std::flush;
  if (fork() == 0) {
    try {
      run();
    } catch (const std::exception& error) {
      std::cout << error.what();
    }
    std::cout << std::flush;
    _exit(0);
  }
  int status = 0;
  wait(&status);
  std::cout << (WIFSIGNALED(status) ? "died of signal " + std::to_string(WTERMSIG(status)) : "")
            << "\n";
}

void ShowAll() {
  for (const char* name : {"ref:any", "jit:avx"})
    Show(std::string("resize one pixel, nchw, ") + name, [&] { Resize(name, Tag::nchw, 1, 1); });
  for (const char* name : {"ref:any", "simple:any"})
    Show(std::string("resize one column, acbd, ") + name, [&] { Resize(name, Tag::acbd, 2, 4); });
  for (const char* name : {"ref:any", "jit_dw:sse41"})
    Show(std::string("depthwise with a sum, ") + name, [&] { AddToDepthwise(name); });
  for (const char* name : {"ref:any", "lrn_jit:avx512_core"})
    Show(std::string("LRN gradient of 33 channels, ") + name, [&] { NormalizeBack(name); });
  for (const char* name : {"ref:any", "simple:any", "jit:uni"})
    Show(std::string("RMS norm's gradient, ") + name, [&] { NormalizeRmsBack(name); });
  for (const char* name : {"ref:any", "brg_matmul"})
    Show(std::string("masked scores in bf16, ") + name, [&] { MaskScores(name, 64, 32); });
  using Type = dnnl::memory::data_type;
  for (const char* name : {"ref:any", "jit:avx512_core_bf16"}) {
    Show(std::string("400 averages in bf16, each giving 1, ") + name,
         [&] { PoolBack(name, dnnl::algorithm::pooling_avg_include_padding, Type::bf16, 400); });
  }
  for (const char* name : {"ref:any", "jit:avx10_1_512"}) {
    Show(std::string("400 maxima in f16, each giving 1.0625, ") + name,
         [&] { PoolBack(name, dnnl::algorithm::pooling_max, Type::f16, 1.0625F); });
  }
}

}  // namespace
}  // namespace zooparity::onednn

int main() { zooparity::onednn::ShowAll(); }
