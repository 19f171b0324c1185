#include "backends/cudnn/broadcast.h"

#include <algorithm>

#include "backends/cudnn/row_kernels.h"
#include "core/recording/layout.h"

namespace zooparity::cudnn {
namespace {

Memory OperandFor(KernelBuilder& kernel, const Memory& x) {
  const Shape& shape = kernel.input_shape(1);
  return kernel.Input(1, shape == x.shape ? x.layout : RowMajor(shape));
}

template <cudnnOpTensorOp_t kOperation>
absl::Status Combine(KernelBuilder& kernel) {
  kernel.Name("cudnn:op_tensor");
  const Memory x = kernel.Input(0);
  return ThenCombine(kernel, kOperation, x, OperandFor(kernel, x), kernel.Output(0, x.layout));
}

// As in the gradient of a parameter that all tokens share.
bool SumsManyRows(const Shape& terms, const Shape& sums) {
  constexpr int64_t kManyRows = 256, kShortestRow = 32;
  const auto kept = std::ranges::find_if(sums, [](int64_t length) { return length > 1; });
  return std::equal(kept, sums.end(), terms.begin() + (kept - sums.begin()), terms.end()) &&
         ElementCount(sums) >= kShortestRow &&
         ElementCount(terms) >= kManyRows * ElementCount(sums);
}

absl::Status Reduce(KernelBuilder& kernel) {
  kernel.Name("cudnn:reduce_tensor");
  Memory terms = kernel.Input(0, RowMajor(kernel.input_shape(0)));
  if (kernel.problem().inputs.size() > 1) {
    const Memory products = kernel.Scratch(terms.shape, terms.layout);
    RETURN_IF_ERROR(
        ThenCombine(kernel, CUDNN_OP_TENSOR_MUL, terms, OperandFor(kernel, terms), products));
    terms = products;
  }
  const Memory y = kernel.Output(0, RowMajor(kernel.output_shape(0)));
  // cuDNN refuses to sum along no axis.
  if (y.shape == terms.shape) {
    kernel.ThenCopy(terms, y);
    return absl::OkStatus();
  }
  if (SumsManyRows(terms.shape, y.shape)) {
    kernel.Name("cuda:sum_rows");
    ThenSumRows(kernel, terms, y);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const auto whole, terms.Describe());
  ASSIGN_OR_RETURN(const auto part, y.Describe());
  ASSIGN_OR_RETURN(const auto sum,
                   Make(cudnnCreateReduceTensorDescriptor, cudnnDestroyReduceTensorDescriptor));
  RETURN_IF_ERROR(CALL(cudnnSetReduceTensorDescriptor, sum.get(), CUDNN_REDUCE_TENSOR_ADD,
                       CUDNN_DATA_FLOAT, CUDNN_PROPAGATE_NAN, CUDNN_REDUCE_TENSOR_NO_INDICES,
                       CUDNN_32BIT_INDICES));
  cudnnHandle_t cudnn = kernel.gpu().cudnn();
  size_t bytes = 0;
  RETURN_IF_ERROR(
      CALL(cudnnGetReductionWorkspaceSize, cudnn, sum.get(), whole.get(), part.get(), &bytes));
  const Memory workspace = kernel.Workspace(static_cast<int64_t>(bytes));
  kernel.Then([=](const Buffers& buffers) {
    return CALL(cudnnReduceTensor, cudnn, sum.get(), nullptr, 0, workspace(buffers), bytes, &kOne,
                whole.get(), terms(buffers), &kZero, part.get(), y(buffers));
  });
  return absl::OkStatus();
}

}  // namespace

absl::Status ThenCombine(KernelBuilder& kernel, cudnnOpTensorOp_t operation, const Memory& x,
                         const Memory& operand, const Memory& y) {
  ASSIGN_OR_RETURN(const auto whole, x.Describe());
  ASSIGN_OR_RETURN(const auto part, operand.Describe());
  ASSIGN_OR_RETURN(const auto combine,
                   Make(cudnnCreateOpTensorDescriptor, cudnnDestroyOpTensorDescriptor));
  RETURN_IF_ERROR(CALL(cudnnSetOpTensorDescriptor, combine.get(), operation, CUDNN_DATA_FLOAT,
                       CUDNN_PROPAGATE_NAN));
  kernel.Then([=, cudnn = kernel.gpu().cudnn()](const Buffers& buffers) {
    return CALL(cudnnOpTensor, cudnn, combine.get(), &kOne, whole.get(), x(buffers), &kOne,
                part.get(), operand(buffers), &kZero, whole.get(), y(buffers));
  });
  return absl::OkStatus();
}

void ThenSumRows(KernelBuilder& kernel, const Memory& terms, const Memory& sums) {
  constexpr int64_t kFewestRowsInPart = 64, kMostParts = 256;
  const int64_t length = ElementCount(sums.shape), count = ElementCount(terms.shape) / length;
  const auto add = [&](const Memory& from, int64_t rows, int64_t parts, const Memory& to) {
    kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
      return CALL(LaunchSumRows, stream, Rows{from.Typed(buffers), rows, length},
                  static_cast<int>(parts), to.Typed(buffers));
    });
  };
  const int64_t parts = std::min(count / kFewestRowsInPart, kMostParts);
  if (parts < 2) return add(terms, count, 1, sums);
  const Memory partial = kernel.Scratch({parts, length}, RowMajor({parts, length}));
  add(terms, count, parts, partial);
  add(partial, parts, 1, sums);
}

void AddBroadcasts(Table& table) {
  table.Add(MULTIPLY, Combine<CUDNN_OP_TENSOR_MUL>);
  table.Add(BROADCAST_ADD, Combine<CUDNN_OP_TENSOR_ADD>);
  table.Add(REDUCE_SUM, Reduce);
}

}  // namespace zooparity::cudnn
