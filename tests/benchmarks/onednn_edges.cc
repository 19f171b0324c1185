// Shows what sweeps and the conformance suite found in oneDNN, with the library alone: no worker,
// guard zone or bound of ours has a part in it. Vary ONEDNN_MAX_CPU_ISA.

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <cstdint>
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
  while (primitive.impl_info_str() != implementation) {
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

// Zeros, with an unmapped page right behind them.
dnnl::memory AtEndOfPage(const Desc& desc) {
  const auto page = static_cast<size_t>(getpagesize());
  auto* const start = static_cast<char*>(
      mmap(nullptr, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + page, page, PROT_NONE);
  return {desc, Cpu(), start + page - desc.get_size()};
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

// 400 windows lie over the middle pixel, and each gives it 1.
void AverageGradient(const std::string& implementation) {
  constexpr auto kBf16 = dnnl::memory::data_type::bf16;
  constexpr auto kAverage = dnnl::algorithm::pooling_avg_include_padding;
  constexpr uint16_t k400 = 0x43c8;
  const Desc x({1, 16, 39, 39}, kBf16, Tag::nChw16c), y({1, 16, 20, 20}, kBf16, Tag::nChw16c);
  const Dims strides = {1, 1}, window = {20, 20}, none = {0, 0};
  auto primitive = DescribeBackward<PoolingBackward>(
      Describe<PoolingForward>(kTraining, kAverage, x, y, strides, window, none, none, none),
      kAverage, x, y, strides, window, none, none, none);
  Select(implementation, primitive);
  std::vector<uint16_t> dy(y.get_size() / 2, k400), dx(x.get_size() / 2);
  Execute(primitive,
          {{DNNL_ARG_DIFF_DST, {y, Cpu(), dy.data()}}, {DNNL_ARG_DIFF_SRC, {x, Cpu(), dx.data()}}});
  std::cout << std::bit_cast<float>(uint32_t{dx[dx.size() / 2]} << 16);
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
                      {DNNL_ARG_DST, AtEndOfPage(image)}});
  std::cout << "ran";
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
  for (const char* name : {"ref:any", "jit:avx512_core_bf16"})
    Show(std::string("gradient of an average in bf16, ") + name, [&] { AverageGradient(name); });
}

}  // namespace
}  // namespace zooparity::onednn

int main() { zooparity::onednn::ShowAll(); }
