#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "backends/onednn/kernel_builder.h"

// Layer, RMS and group norm. The library takes gamma and the statistics with fewer axes than we do.

namespace zooparity::onednn {
namespace {

using Flags = dnnl::normalization_flags;
using Memory = KernelBuilder::Memory;

Flags Affine() { return Flags::use_scale | Flags::use_shift; }

// The same elements as the recording has them, and as the primitive takes them.
struct Views {
  Desc recorded, taken;
};

class Norm {
 public:
  explicit Norm(KernelBuilder& kernel)
      : kernel_(kernel),
        shape_(kernel.input_shape(0)),
        epsilon_(static_cast<float>(kernel.problem().operation.attributes().epsilon())) {
    const Nchw x(shape_);
    const int64_t channels = x.c * x.h;
    const Opcode opcode = kernel.problem().operation.opcode();
    is_layer_ = opcode != GROUP_NORM && opcode != GROUP_NORM_BACKWARD;
    images_ = {kernel.Plain(shape_),
               kernel.Plain(is_layer_ ? Shape{x.n, x.c} : Shape{x.n, channels, x.w})};
    if (!is_layer_ && shape_.size() == 4 && kernel.image_tag() == Tag::nhwc) {
      images_ = {kernel.Strided(shape_, {channels * x.w, x.h, 1, channels}),
                 kernel.Tagged({x.n, channels, x.w}, Tag::nwc)};
    }
    scales_ = InFp32({channels});
    statistics_ = InFp32(is_layer_ ? Shape{x.n} : Shape{x.n, x.c});
  }

  void Forward() {
    const std::map<int, Memory> arguments = {
        {DNNL_ARG_SRC, Images(0)},
        {DNNL_ARG_SCALE, Input(1, scales_)},
        {DNNL_ARG_SHIFT, Input(2, scales_)},
        {DNNL_ARG_DST, kernel_.Output(0, images_.recorded).ViewedAs(images_.taken)},
        {DNNL_ARG_MEAN, Output(1, statistics_)},
        {DNNL_ARG_VARIANCE, Output(2, statistics_)}};
    if (is_layer_)
      return kernel_.Run(DescribeLayerNorm(images_.taken, epsilon_, Affine()), arguments);
    kernel_.Run(DescribeGroupNorm(images_.taken, Nchw(shape_).c, epsilon_, Affine()), arguments);
  }

  void Backward() {
    std::map<int, Memory> arguments = {
        {DNNL_ARG_SRC, Images(0)},
        {DNNL_ARG_DIFF_DST, Images(1)},
        {DNNL_ARG_SCALE, Input(2, scales_)},
        {DNNL_ARG_MEAN, Input(3, statistics_)},
        {DNNL_ARG_VARIANCE, Input(4, statistics_)},
        {DNNL_ARG_DIFF_SRC, kernel_.Output(0, images_.recorded).ViewedAs(images_.taken)},
        {DNNL_ARG_DIFF_SCALE, Output(1, scales_)},
        {DNNL_ARG_DIFF_SHIFT, Output(2, scales_)}};
    if (kBatchNormBackwardTakesShift) arguments[DNNL_ARG_SHIFT] = arguments[DNNL_ARG_SCALE];
    if (is_layer_)
      return kernel_.Run(DescribeLayerNormBackward(images_.taken, epsilon_, Affine()), arguments);
    kernel_.Run(DescribeGroupNormBackward(images_.taken, Nchw(shape_).c, epsilon_, Affine()),
                arguments);
  }

  void RmsForward() {
    kernel_.Run(DescribeLayerNorm(images_.taken, epsilon_, RmsFlags()),
                {{DNNL_ARG_SRC, Images(0)},
                 {DNNL_ARG_SCALE, Input(1, scales_)},
                 {DNNL_ARG_DST, kernel_.Output(0, images_.recorded)},
                 {DNNL_ARG_VARIANCE, Output(1, statistics_)}});
  }

  // Every kernel of the library gives a wrong dx: see docs/reference/library-bugs.md. So they are
  // on offer to a sweep, and run only by name.
  void RmsBackward() {
    auto primitive = DescribeLayerNormBackward(images_.taken, epsilon_, RmsFlags());
    kernel_.Choose(primitive);
    if (kernel_.problem().implementation.empty()) return PlainRmsBackward();
    kernel_.Run(primitive, {{DNNL_ARG_SRC, Images(0)},
                            {DNNL_ARG_DIFF_DST, Images(1)},
                            {DNNL_ARG_SCALE, Input(2, scales_)},
                            {DNNL_ARG_VARIANCE, Input(3, statistics_)},
                            {DNNL_ARG_DIFF_SRC, kernel_.Output(0, images_.recorded)},
                            {DNNL_ARG_DIFF_SCALE, Output(1, scales_)}});
  }

 private:
  void PlainRmsBackward() {
    const std::vector inputs = {kernel_.Widened(0), kernel_.Widened(1), kernel_.Widened(2),
                                kernel_.Widened(3)};
    kernel_.Name("plain:rms_norm");
    kernel_.RunInFp32(0, [inputs, dgamma = Output(1, scales_), rows = Nchw(shape_),
                          epsilon = double{epsilon_}](const Kernel::Buffers& buffers, float* dx) {
      const auto floats = [&](const Memory& memory) {
        return static_cast<float*>(memory.address(buffers));
      };
      const float *x = floats(inputs[0]), *dy = floats(inputs[1]), *gamma = floats(inputs[2]),
                  *mean_square = floats(inputs[3]);
      std::vector<double> sums(rows.c);
      for (int64_t row = 0; row < rows.n; ++row, x += rows.c, dy += rows.c, dx += rows.c) {
        const double inverse = 1 / std::sqrt(mean_square[row] + epsilon);
        double slope = 0;
        for (int64_t c = 0; c < rows.c; ++c) {
          const double term = inverse * x[c] * dy[c];
          sums[c] += term;
          slope += term * gamma[c];
        }
        slope *= inverse / static_cast<double>(rows.c);
        for (int64_t c = 0; c < rows.c; ++c)
          dx[c] = static_cast<float>(inverse * (double{gamma[c]} * dy[c] - slope * x[c]));
      }
      std::ranges::copy(sums, floats(dgamma));
    });
  }

  Memory Images(int index) {
    return kernel_.Input(index, images_.recorded).ViewedAs(images_.taken);
  }
  Memory Input(int index, const Desc& taken) { return kernel_.Widened(index).ViewedAs(taken); }
  Memory Output(int index, const Desc& taken) {
    return kernel_.Output(index, InFp32(kernel_.output_shape(index))).ViewedAs(taken);
  }

  KernelBuilder& kernel_;
  const Shape shape_;
  const float epsilon_;
  bool is_layer_;
  Views images_;
  Desc scales_, statistics_;
};

void Forward(KernelBuilder& kernel) { Norm(kernel).Forward(); }
void Backward(KernelBuilder& kernel) { Norm(kernel).Backward(); }
void RmsForward(KernelBuilder& kernel) { Norm(kernel).RmsForward(); }
void RmsBackward(KernelBuilder& kernel) { Norm(kernel).RmsBackward(); }

}  // namespace

void AddGroupNorms(Table& table) {
  table.Add(LAYER_NORM, Forward);
  table.Add(LAYER_NORM_BACKWARD, Backward);
  table.Add(RMS_NORM, RmsForward);
  table.Add(RMS_NORM_BACKWARD, RmsBackward);
  table.Add(GROUP_NORM, Forward);
  table.Add(GROUP_NORM_BACKWARD, Backward);
}

}  // namespace zooparity::onednn
