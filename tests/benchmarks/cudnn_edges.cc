// Shows where cuDNN and cuBLAS are not exact, with the libraries alone: no worker or
// bound of ours has a part in it. The operands are small integers, whose sums fp32 holds exactly in
// any order. So there is one right answer: the exact sum, rounded once.

#include <algorithm>
#include <array>
#include <iostream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/cudnn/convolution_passes.h"
#include "backends/cudnn/graph_api.h"
#include "core/program/program.h"
#include "core/program/shape.h"
#include "tests/benchmarks/gpu_operand.h"

namespace zooparity::cudnn {
namespace {

constexpr float kOne = 1, kZero = 0;

void Print(const std::string& who, const Operand& result) {
  const std::string differences = result.Differences();
  std::cout << "  " << who << ": " << (differences.empty() ? "exact" : differences) << "\n";
}

// Each of the first three is the one before it, and one more operation.
enum class Pass { kForward, kWithBias, kWithBiasAndClip, kBackwardData, kBackwardWeights };
constexpr double kClip = 1000;

// It has as many groups as the shapes say.
struct Case {
  const char* title;
  DataType type;
  Pass pass;
  Shape images;
  Shape weight;
  bool channels_last = true;
  int64_t stride = 1;
  // Of the operands.
  int largest = 31;
  int64_t padding = 0;

  Shape Result() const {
    return {images[0], weight[0], (images[2] + 2 * padding - weight[2]) / stride + 1,
            (images[3] + 2 * padding - weight[3]) / stride + 1};
  }
};

GraphObject Pointwise(cudnnPointwiseMode_t mode) {
  return GraphObject(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
}

GraphObject Applying(GraphObject function, const GraphObject& x, const GraphObject& y) {
  return GraphObject(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function.Finalize().value())
      .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
}

class Convolution {
 public:
  explicit Convolution(const Case& asked)
      : pass_(asked.pass),
        stride_(asked.stride),
        padding_(asked.padding),
        x_(asked.type, asked.images, asked.channels_last),
        weight_(asked.type, asked.weight, asked.channels_last),
        bias_(asked.type, {1, asked.weight[0], 1, 1}, asked.channels_last),
        y_(asked.type, asked.Result(), asked.channels_last) {
    std::mt19937 random(1);
    for (Operand* operand : {&x_, &weight_, &bias_, &y_})
      operand->Draw(operand == &result() ? 0 : asked.largest, random);
    for (int64_t i = 0; i < ElementCount(y_.shape()); ++i) {
      const Shape at = CoordinatesOf(i, y_.shape());
      WorkOut(at[0], at[1], at[2], at[3]);
    }
  }

  // Names those that are not exact, and counts the rest.
  void TryEachEngine(cudnnHandle_t cudnn) {
    const GraphObject graph = GraphObject(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                                  .Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, cudnn)
                                  .SetObjects(CUDNN_ATTR_OPERATIONGRAPH_OPS, Operations())
                                  .Finalize()
                                  .value();
    const GraphObject heuristics =
        GraphObject(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
            .SetObject(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
            .Set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
            .Finalize()
            .value();
    const std::vector<GraphObject> suggested =
        heuristics.GetObjects(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
            .value();
    for (const GraphObject& configuration : suggested) {
      const std::optional<int64_t> number = Run(cudnn, configuration);
      if (!number) continue;
      Print(absl::StrCat("the heuristics' choice, engine ", *number), result());
      break;
    }

    int exact = 0;
    for (int64_t number = 0;
         number < graph.GetNumber(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT).value();
         ++number) {
      const auto engine = GraphObject(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                              .SetObject(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
                              .SetNumbers(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, {number})
                              .Finalize();
      if (!engine.ok()) continue;
      const auto configuration = GraphObject(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
                                     .SetObject(CUDNN_ATTR_ENGINECFG_ENGINE, *engine)
                                     .Finalize();
      if (!configuration.ok() || !Run(cudnn, *configuration)) continue;
      if (result().Differences().empty()) {
        ++exact;
      } else {
        Print(absl::StrCat("engine ", number), result());
      }
    }
    std::cout << "  " << exact << " other engines: exact\n";
  }

 private:
  bool has_bias() const { return pass_ == Pass::kWithBias || pass_ == Pass::kWithBiasAndClip; }
  Operand& result() {
    return pass_ == Pass::kBackwardData ? x_ : pass_ == Pass::kBackwardWeights ? weight_ : y_;
  }

  // Adds the terms that one element of y has a part in.
  void WorkOut(int64_t n, int64_t k, int64_t h, int64_t w) {
    const int64_t rows = weight_.shape()[2], columns = weight_.shape()[3];
    const int64_t inputs = weight_.shape()[1], groups = x_.shape()[1] / inputs;
    const int64_t first = k / (y_.shape()[1] / groups) * inputs;
    double& y = y_(n, k, h, w);
    if (has_bias()) y = bias_(0, k, 0, 0);
    for (int64_t i = 0; i < inputs * rows * columns; ++i) {
      const int64_t c = i / columns / rows, r = i / columns % rows, s = i % columns;
      const int64_t row = h * stride_ + r - padding_, column = w * stride_ + s - padding_;
      if (std::min(row, column) < 0 || row >= x_.shape()[2] || column >= x_.shape()[3]) continue;
      double &x = x_(n, first + c, row, column), &weight = weight_(k, c, r, s);
      if (pass_ == Pass::kBackwardData) {
        x += y * weight;
      } else if (pass_ == Pass::kBackwardWeights) {
        weight += x * y;
      } else {
        y += x * weight;
      }
    }
    if (pass_ == Pass::kWithBiasAndClip) y = std::clamp(y, -kClip, kClip);
  }

  std::vector<GraphObject> Operations() const {
    const GraphObject window =
        GraphObject(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                 CUDNN_CROSS_CORRELATION)
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {padding_, padding_})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {padding_, padding_})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {stride_, stride_})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
            .Finalize()
            .value();
    const GraphObject y = y_.InGraph(3), sums = has_bias() ? y_.VirtualInGraph(5) : y;
    const ConvolutionPass& names = pass_ == Pass::kBackwardData      ? kBackwardData
                                   : pass_ == Pass::kBackwardWeights ? kBackwardWeights
                                                                     : kForward;
    std::vector<GraphObject> operations = {GraphObject(names.type)
                                               .SetObject(names.x, x_.InGraph(1))
                                               .SetObject(names.weight, weight_.InGraph(2))
                                               .SetObject(names.y, sums)
                                               .SetObject(names.convolution, window)
                                               .Set(names.alpha, CUDNN_TYPE_FLOAT, kOne)
                                               .Set(names.beta, CUDNN_TYPE_FLOAT, kZero)
                                               .Finalize()
                                               .value()};
    if (!has_bias()) return operations;
    const GraphObject biased = pass_ == Pass::kWithBias ? y : y_.VirtualInGraph(6);
    operations.push_back(Applying(Pointwise(CUDNN_POINTWISE_ADD), sums, biased)
                             .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, bias_.InGraph(4))
                             .Finalize()
                             .value());
    if (pass_ == Pass::kWithBias) return operations;
    const GraphObject clip =
        Pointwise(CUDNN_POINTWISE_RELU_FWD)
            .Set(CUDNN_ATTR_POINTWISE_RELU_LOWER_CLIP, CUDNN_TYPE_DOUBLE, -kClip)
            .Set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, kClip);
    operations.push_back(Applying(clip, biased, y).Finalize().value());
    return operations;
  }

  // Returns the engine's number, unless it declines or its notes warn that it is not exact.
  std::optional<int64_t> Run(cudnnHandle_t cudnn, const GraphObject& configuration) {
    const GraphObject engine =
        configuration.GetObject(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR)
            .value();
    const auto notes = engine
                           .Get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                             CUDNN_TYPE_NUMERICAL_NOTE,
                                                             CUDNN_NUMERICAL_NOTE_TYPE_COUNT)
                           .value();
    for (const auto warning : {CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
                               CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS, CUDNN_NUMERICAL_NOTE_FFT,
                               CUDNN_NUMERICAL_NOTE_WINOGRAD}) {
      if (std::ranges::count(notes, warning) > 0) return std::nullopt;
    }
    const auto plan = GraphObject(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                          .Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, cudnn)
                          .SetObject(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                          .Finalize();
    if (!plan.ok()) return std::nullopt;
    const auto workspace =
        Allocate(plan->GetNumber(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE).value());
    const std::array addresses = {x_.address(), weight_.address(), y_.address(), bias_.address()};
    std::vector<int64_t> ids = {1, 2, 3};
    if (has_bias()) ids.push_back(4);
    const GraphObject arguments =
        GraphObject(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .SetNumbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                 std::span(addresses.data(), ids.size()))
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.get())
            .Finalize()
            .value();
    result().Poison();
    Check(CALL(cudnnBackendExecute, cudnn, plan->get(), arguments.get()));
    Check(CALL(cudaStreamSynchronize, nullptr));
    return engine.GetNumber(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).value();
  }

  Pass pass_;
  int64_t stride_, padding_;
  Operand x_, weight_, bias_, y_;
};

// One pixel is the maximum of all 49 windows, and gets all their gradients.
void MaxPoolGradient(cudnnHandle_t cudnn, DataType type) {
  constexpr int kSize = 7;
  const Shape in = {1, 16, 2 * kSize - 1, 2 * kSize - 1}, out = {1, 16, kSize, kSize};
  Operand x(type, in, false), dx(type, in, false), y(type, out, false), dy(type, out, false);
  std::mt19937 random(1);
  dy.Draw(type == DATA_TYPE_F16 ? 1000 : 100, random);
  for (int c = 0; c < in[1]; ++c) {
    x(0, c, kSize - 1, kSize - 1) = 1;
    for (int i = 0; i < kSize * kSize; ++i) {
      y(0, c, i / kSize, i % kSize) = 1;
      dx(0, c, kSize - 1, kSize - 1) += dy(0, c, i / kSize, i % kSize);
    }
  }
  x.Upload();
  y.Upload();
  const auto pooling = Make(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor).value();
  const auto large = x.Descriptor(), small = y.Descriptor();
  for (const auto mode : {CUDNN_POOLING_MAX, CUDNN_POOLING_MAX_DETERMINISTIC}) {
    Check(CALL(cudnnSetPooling2dDescriptor, pooling.get(), mode, CUDNN_PROPAGATE_NAN, kSize, kSize,
               0, 0, 1, 1));
    Check(CALL(cudnnPoolingBackward, cudnn, pooling.get(), &kOne, small.get(), y.address(),
               small.get(), dy.address(), large.get(), x.address(), &kZero, large.get(),
               dx.address()));
    Print(mode == CUDNN_POOLING_MAX ? "POOLING_MAX" : "POOLING_MAX_DETERMINISTIC", dx);
  }
}

// ResNet-50's last layer, with the bias in the result beforehand or with none.
void DenseLayer(cublasHandle_t cublas, DataType type) {
  constexpr int kBatch = 4, kIn = 2048, kOut = 1000;
  const cudaDataType_t format = type == DATA_TYPE_F16 ? CUDA_R_16F : CUDA_R_16BF;
  Check(CALL(cublasSetMathMode, cublas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  for (const float beta : {kZero, kOne}) {
    Operand x(type, {kBatch, kIn, 1, 1}), weight(type, {kOut, kIn, 1, 1}),
        y(type, {kBatch, kOut, 1, 1});
    std::mt19937 random(1);
    x.Draw(15, random);
    weight.Draw(15, random);
    y.Draw(beta == 0 ? 0 : 15, random);
    for (int i = 0; i < kBatch * kOut; ++i) {
      for (int c = 0; c < kIn; ++c)
        y(i / kOut, i % kOut, 0, 0) += x(i / kOut, c, 0, 0) * weight(i % kOut, c, 0, 0);
    }
    Check(CALL(cublasGemmStridedBatchedEx, cublas, CUBLAS_OP_T, CUBLAS_OP_N, kOut, kBatch, kIn,
               &kOne, weight.address(), format, kIn, 0, x.address(), format, kIn, 0, &beta,
               y.address(), format, kOut, 0, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
    Print(absl::StrCat("beta ", beta), y);
  }
}

void ShowAll() {
  constexpr DataType kF32 = DATA_TYPE_F32, kF16 = DATA_TYPE_F16, kBf16 = DATA_TYPE_BF16;
  constexpr bool kNchw = false, kNhwc = true;
  const std::vector<Case> cases = {
      {"sums beyond the range", kF16, Pass::kForward, {2, 3, 134, 134}, {6, 3, 7, 7}, kNhwc, 2, 90},
      {"weight gradient, grouped", kF32, Pass::kBackwardWeights, {1, 57, 1, 2}, {3, 19, 1, 1}},
      {"NCHW, to one pixel", kBf16, Pass::kForward, {1, 8, 1, 2}, {1, 8, 1, 2}, kNchw},
      {"NCHW, of one pixel, with a bias",
       kBf16,
       Pass::kWithBias,
       {2, 2, 1, 1},
       {2, 2, 1, 1},
       kNchw},
      {"NCHW, of one pixel, with a clip",
       kF32,
       Pass::kWithBiasAndClip,
       {2, 1, 1, 1},
       {2, 1, 1, 1},
       kNchw},
      {"NCHW, to one pixel, with a clip",
       kF16,
       Pass::kWithBiasAndClip,
       {1, 14, 6, 6},
       {24, 14, 5, 5},
       kNchw,
       2,
       7},
      {"1x1", kBf16, Pass::kForward, {2, 12, 25, 25}, {6, 12, 1, 1}},
      {"1x1 with a bias", kBf16, Pass::kWithBias, {4, 12, 13, 13}, {48, 12, 1, 1}},
      {"3x3 with a bias", kF16, Pass::kWithBias, {2, 16, 9, 9}, {12, 16, 3, 3}},
      {"data gradient of 1x1", kBf16, Pass::kBackwardData, {10, 12, 13, 13}, {48, 12, 1, 1}},
      {"data gradient of 2x5",
       kF16,
       Pass::kBackwardData,
       {1, 1, 40, 40},
       {1, 1, 2, 5},
       kNhwc,
       1,
       63},
      {"weight gradient of 1x1", kBf16, Pass::kBackwardWeights, {4, 3, 14, 14}, {64, 3, 1, 1}},
      {"weight gradient of 1x1", kF16, Pass::kBackwardWeights, {4, 3, 14, 14}, {64, 3, 1, 1}},
      {"weight gradient, depthwise",
       kF16,
       Pass::kBackwardWeights,
       {1, 64, 1, 4},
       {64, 1, 1, 1},
       kNhwc,
       1,
       63},
      {"weight gradient of block2.depthwise.conv in mobilenetv2_0.25, at batch 10",
       kF16,
       Pass::kBackwardWeights,
       {10, 24, 112, 112},
       {24, 1, 3, 3},
       kNhwc,
       2,
       13,
       1},
      {"weight gradient of the last downsampling in convnext_tiny, at batch 10",
       kBf16,
       Pass::kBackwardWeights,
       {10, 384, 14, 14},
       {768, 384, 2, 2},
       kNhwc,
       2}};

  const auto cudnn = Make(cudnnCreate, cudnnDestroy).value();
  const auto cublas = Make(cublasCreate, cublasDestroy).value();
  std::cout << "cuDNN " << cudnnGetVersion() << "\n";
  for (const Case& each : cases) {
    std::cout << TypeName(each.type) << ", " << each.title << "\n";
    Convolution(each).TryEachEngine(cudnn.get());
  }
  for (const DataType type : {kBf16, kF16}) {
    std::cout << TypeName(type) << ", the gradient of max pooling\n";
    MaxPoolGradient(cudnn.get(), type);
    std::cout << TypeName(type) << ", a dense layer on cuBLAS\n";
    DenseLayer(cublas.get(), type);
  }
}

}  // namespace
}  // namespace zooparity::cudnn

int main() {
  try {
    zooparity::cudnn::ShowAll();
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 1;
  }
}
