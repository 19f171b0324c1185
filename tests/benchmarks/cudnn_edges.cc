// Shows where cuDNN and cuBLAS are not exact in 16 bits, with the libraries alone: no worker or
// bound of ours has a part in it. The operands are small integers, whose sums fp32 holds exactly in
// any order. So there is one right answer: the exact sum, rounded once.

#include <algorithm>
#include <array>
#include <bit>
#include <iostream>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "backends/cudnn/convolution_passes.h"
#include "backends/cudnn/graph_api.h"
#include "backends/recording/half.h"
#include "models/graph/shape.h"

namespace zooparity::cudnn {
namespace {

using Numbers = std::vector<int64_t>;
constexpr float kOne = 1, kZero = 0;

std::shared_ptr<void> Allocate(size_t bytes) {
  void* address = nullptr;
  if (cudaMalloc(&address, std::max<size_t>(bytes, 1)) != cudaSuccess) throw std::bad_alloc();
  return {address, cudaFree};
}

void Check(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(std::string(status.message()));
}

uint16_t ToHalfBits(DataType type, double value) {
  return type == DATA_TYPE_F16 ? std::bit_cast<uint16_t>(F16(value))
                               : std::bit_cast<uint16_t>(Bf16(value));
}

double FromHalfBits(DataType type, uint16_t bits) {
  if (type == DATA_TYPE_F16) return std::bit_cast<F16>(bits);
  return std::bit_cast<Bf16>(bits);
}

// On the host and on the GPU.
class Operand {
 public:
  Operand(DataType type, const Numbers& shape, bool channels_last = true)
      : type_(type),
        shape_(shape),
        values_(shape[0] * shape[1] * shape[2] * shape[3]),
        memory_(Allocate(values_.size() * sizeof(uint16_t))) {
    const int64_t c = shape[1], h = shape[2], w = shape[3];
    strides_ = channels_last ? Numbers{c * h * w, 1, w * c, c} : Numbers{c * h * w, h * w, w, 1};
  }

  double& operator()(int64_t n, int64_t c, int64_t h, int64_t w) {
    return values_[n * strides_[0] + c * strides_[1] + h * strides_[2] + w * strides_[3]];
  }
  const Numbers& shape() const { return shape_; }
  void* address() const { return memory_.get(); }

  void Draw(int largest, std::mt19937& random) {
    for (double& value : values_) value = static_cast<int>(random() % (2 * largest + 1)) - largest;
    Upload();
  }

  void Upload() const {
    std::vector<uint16_t> bits(values_.size());
    std::ranges::transform(values_, bits.begin(),
                           [&](double value) { return ToHalfBits(type_, value); });
    Check(
        CALL(cudaMemcpy, address(), bits.data(), bits.size() * sizeof bits[0], cudaMemcpyDefault));
  }

  // How the GPU's values differ from the host's. Empty if they do not.
  std::string Differences() const {
    std::vector<uint16_t> bits(values_.size());
    Check(
        CALL(cudaMemcpy, bits.data(), address(), bits.size() * sizeof bits[0], cudaMemcpyDefault));
    std::string example;
    int count = 0;
    for (size_t i = 0; i < bits.size(); ++i) {
      const double got = FromHalfBits(type_, bits[i]), right = RoundedTo(type_, values_[i]);
      if (got != right && ++count == 1) example = absl::StrCat(got, " for ", right);
    }
    return count == 0 ? "" : absl::StrCat(count, " of ", bits.size(), " differ, such as ", example);
  }

  GraphObject InGraph(int64_t id, bool is_virtual = false) const {
    return GraphObject(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             is_virtual ? CUDNN_DATA_FLOAT : CudnnType())
        .SetNumbers(CUDNN_ATTR_TENSOR_DIMENSIONS, shape_)
        .SetNumbers(CUDNN_ATTR_TENSOR_STRIDES, strides_)
        .SetNumbers(CUDNN_ATTR_TENSOR_UNIQUE_ID, {id})
        .SetNumbers(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {32})
        .Set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .Finalize()
        .value();
  }

  Owned<cudnnTensorDescriptor_t> Descriptor() const {
    auto descriptor = Make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor).value();
    const std::vector<int> shape(shape_.begin(), shape_.end()),
        strides(strides_.begin(), strides_.end());
    Check(CALL(cudnnSetTensorNdDescriptor, descriptor.get(), CudnnType(), 4, shape.data(),
               strides.data()));
    return descriptor;
  }

 private:
  cudnnDataType_t CudnnType() const {
    return type_ == DATA_TYPE_F16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  }

  DataType type_;
  Numbers shape_, strides_;
  std::vector<double> values_;
  std::shared_ptr<void> memory_;
};

void Print(const std::string& who, const Operand& result) {
  const std::string differences = result.Differences();
  std::cout << "  " << who << ": " << (differences.empty() ? "exact" : differences) << "\n";
}

enum class Pass { kForward, kForwardWithBias, kBackwardData, kBackwardWeights };

// In NHWC, with no padding.
struct Case {
  const char* title;
  Pass pass;
  Numbers images;
  Numbers weight;
  int64_t stride = 1;
  // Of the operands.
  int largest = 31;
};

class Convolution {
 public:
  Convolution(const Case& asked, DataType type)
      : pass_(asked.pass),
        stride_(asked.stride),
        x_(type, asked.images),
        weight_(type, asked.weight),
        bias_(type, {1, asked.weight[0], 1, 1}),
        y_(type,
           {asked.images[0], asked.weight[0], (asked.images[2] - asked.weight[2]) / stride_ + 1,
            (asked.images[3] - asked.weight[3]) / stride_ + 1}) {
    std::mt19937 random(1);
    for (Operand* operand : {&x_, &weight_, &bias_, &y_})
      operand->Draw(operand == &result() ? 0 : asked.largest, random);
    for (int64_t i = 0; i < ElementCount(y_.shape()); ++i) {
      const Numbers at = CoordinatesOf(i, y_.shape());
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
    if (const std::optional<int64_t> number = Run(cudnn, suggested.at(0)))
      Print(absl::StrCat("the heuristics' first choice, engine ", *number), result());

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
  Operand& result() {
    return pass_ == Pass::kBackwardData ? x_ : pass_ == Pass::kBackwardWeights ? weight_ : y_;
  }

  // Adds the terms that one element of y has a part in.
  void WorkOut(int64_t n, int64_t k, int64_t h, int64_t w) {
    const int64_t rows = weight_.shape()[2], columns = weight_.shape()[3];
    double& y = y_(n, k, h, w);
    if (pass_ == Pass::kForwardWithBias) y = bias_(0, k, 0, 0);
    for (int64_t i = 0; i < weight_.shape()[1] * rows * columns; ++i) {
      const int64_t c = i / columns / rows, r = i / columns % rows, s = i % columns;
      double &x = x_(n, c, h * stride_ + r, w * stride_ + s), &weight = weight_(k, c, r, s);
      if (pass_ == Pass::kBackwardData) {
        x += y * weight;
      } else if (pass_ == Pass::kBackwardWeights) {
        weight += x * y;
      } else {
        y += x * weight;
      }
    }
  }

  std::vector<GraphObject> Operations() const {
    const GraphObject window =
        GraphObject(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                 CUDNN_CROSS_CORRELATION)
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {0, 0})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {0, 0})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {stride_, stride_})
            .SetNumbers(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
            .Finalize()
            .value();
    const bool has_bias = pass_ == Pass::kForwardWithBias;
    const GraphObject sums = has_bias ? y_.InGraph(5, /*is_virtual=*/true) : y_.InGraph(3);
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
    if (!has_bias) return operations;
    const GraphObject add =
        GraphObject(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
            .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, CUDNN_POINTWISE_ADD)
            .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .Finalize()
            .value();
    operations.push_back(GraphObject(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
                             .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, add)
                             .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, sums)
                             .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, bias_.InGraph(4))
                             .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y_.InGraph(3))
                             .Finalize()
                             .value());
    return operations;
  }

  // Returns the engine's number, unless it declines or its notes warn that it is not exact.
  std::optional<int64_t> Run(cudnnHandle_t cudnn, const GraphObject& configuration) const {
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
    Numbers ids = {1, 2, 3};
    if (pass_ == Pass::kForwardWithBias) ids.push_back(4);
    const GraphObject arguments =
        GraphObject(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .SetNumbers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
            .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                 std::span(addresses.data(), ids.size()))
            .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.get())
            .Finalize()
            .value();
    Check(CALL(cudnnBackendExecute, cudnn, plan->get(), arguments.get()));
    Check(CALL(cudaStreamSynchronize, nullptr));
    return engine.GetNumber(CUDNN_ATTR_ENGINE_GLOBAL_INDEX).value();
  }

  Pass pass_;
  int64_t stride_;
  Operand x_, weight_, bias_, y_;
};

// One pixel is the maximum of all 49 windows, and gets all their gradients.
void MaxPoolGradient(cudnnHandle_t cudnn, DataType type) {
  constexpr int kSize = 7;
  const Numbers in = {1, 16, 2 * kSize - 1, 2 * kSize - 1}, out = {1, 16, kSize, kSize};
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
  const std::vector<Case> cases = {
      {"1x1 from 12 channels to 6", Pass::kForward, {2, 12, 25, 25}, {6, 12, 1, 1}},
      {"1x1 from 12 to 48, with a bias", Pass::kForwardWithBias, {4, 12, 13, 13}, {48, 12, 1, 1}},
      {"data gradient of 1x1 from 12 to 48", Pass::kBackwardData, {10, 12, 13, 13}, {48, 12, 1, 1}},
      {"data gradient of 1x5 from 1 to 1",
       Pass::kBackwardData,
       {1, 1, 11, 10},
       {1, 1, 1, 5},
       1,
       63},
      {"weight gradient of 1x1 from 3 to 64",
       Pass::kBackwardWeights,
       {4, 3, 14, 14},
       {64, 3, 1, 1}},
      {"7x7 from 3 to 6, beyond the range of f16",
       Pass::kForward,
       {2, 3, 134, 134},
       {6, 3, 7, 7},
       2,
       90}};
  const auto cudnn = Make(cudnnCreate, cudnnDestroy).value();
  const auto cublas = Make(cublasCreate, cublasDestroy).value();
  std::cout << "cuDNN " << cudnnGetVersion() << "\n";
  for (const DataType type : {DATA_TYPE_BF16, DATA_TYPE_F16}) {
    const char* const name = type == DATA_TYPE_F16 ? "f16" : "bf16";
    for (const Case& each : cases) {
      std::cout << name << ", " << each.title << "\n";
      Convolution(each, type).TryEachEngine(cudnn.get());
    }
    std::cout << name << ", the gradient of max pooling\n";
    MaxPoolGradient(cudnn.get(), type);
    std::cout << name << ", a dense layer on cuBLAS\n";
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
