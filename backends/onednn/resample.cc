#include <bit>
#include <optional>

#include "backends/onednn/kernel_builder.h"
#include "core/program/axis_map.h"

// oneDNN resizes in two ways, and has nothing for the other conventions or for padding. It computes
// its positions in fp32, which is exact only for a factor that is a power of two. All else runs in
// a plain loop, and is named so.

namespace zooparity::onednn {
namespace {

using dnnl::algorithm;
using Memory = KernelBuilder::Memory;

AxisMap LibraryMap(algorithm kind, int64_t from, int64_t to) {
  const int64_t factor = to / from;
  AxisMap map(to);
  for (int64_t i = 0; i < to; ++i) {
    const double position = (static_cast<double>(i) + 0.5) / static_cast<double>(factor) - 0.5;
    map[i] = kind == algorithm::resampling_nearest ? std::vector<Tap>{{i / factor, 1}}
                                                   : Interpolating(position, from);
  }
  return map;
}

// `x` and `y` are the shapes of the forward pass.
std::optional<algorithm> FindAlgorithm(const Resampler& resampler, const Shape& x, const Shape& y,
                                       bool is_backward) {
  if (x.size() != 4 || x[0] != y[0] || x[1] != y[1]) return std::nullopt;
  for (const algorithm kind : {algorithm::resampling_nearest, algorithm::resampling_linear}) {
    bool fits = true;
    for (int axis = 0; fits && axis < 4; ++axis) {
      if (y[axis] % x[axis] != 0 || !std::has_single_bit<uint64_t>(y[axis] / x[axis]))
        return std::nullopt;
      const AxisMap map = LibraryMap(kind, x[axis], y[axis]);
      fits = resampler.maps()[axis] == (is_backward ? Transposed(map, x[axis]) : map);
    }
    if (fits) return kind;
  }
  return std::nullopt;
}

void RunPlainLoop(KernelBuilder& kernel, const Resampler& resampler) {
  const Nchw shape(kernel.input_shape(0));
  const int64_t count = ElementCount(kernel.output_shape(0));
  const Memory from = kernel.Input(0, kernel.Plain(kernel.input_shape(0))),
               to = kernel.Output(0, kernel.Plain(kernel.output_shape(0)));
  kernel.Name("plain:resample");
  kernel.RunOnHost([=](const Kernel::Buffers& buffers) {
    const auto* const x = static_cast<const float*>(from.address(buffers));
    auto* const y = static_cast<float*>(to.address(buffers));
#pragma omp parallel for
    for (int64_t k = 0; k < count; ++k) {
      float sum = 0;
      resampler.ForEachTerm(
          shape, k, [&](int64_t i, double weight) { sum += static_cast<float>(weight) * x[i]; });
      y[k] = sum;
    }
  });
}

void Resample(KernelBuilder& kernel) {
  const bool is_backward = kernel.problem().operation.opcode() == RESAMPLE_BACKWARD;
  const Shape &from = kernel.input_shape(0), &to = kernel.output_shape(0);
  const Resampler resampler(kernel.problem().operation, Nchw(to));
  const std::optional<algorithm> kind =
      FindAlgorithm(resampler, is_backward ? to : from, is_backward ? from : to, is_backward);
  // No framework would call the library's resizing for a mere copy, such as a sum of one term.
  const bool is_copy = from == to && kernel.problem().operation.family() != "resize";
  if (!kind || is_copy) return RunPlainLoop(kernel, resampler);
  const Tag tag = TagOf(from, kernel.problem().inputs[0].layout);
  const Memory input = kernel.Input(0, kernel.Tagged(from, tag)),
               output = kernel.Output(0, kernel.Tagged(to, tag));
  const Memory &x = is_backward ? output : input, &y = is_backward ? input : output;
  const auto forward =
      Describe<dnnl::resampling_forward>(dnnl::prop_kind::forward_training, *kind, x.desc, y.desc);
  if (!is_backward) return kernel.Run(forward, {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}});
  kernel.Run(DescribeBackward<dnnl::resampling_backward>(forward, *kind, x.desc, y.desc),
             {{DNNL_ARG_DIFF_DST, y}, {DNNL_ARG_DIFF_SRC, x}});
}

}  // namespace

void AddResampling(Table& table) {
  table.Add(RESAMPLE, Resample);
  table.Add(RESAMPLE_BACKWARD, Resample);
}

}  // namespace zooparity::onednn
