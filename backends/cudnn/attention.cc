#include <utility>
#include <vector>

#include "backends/cudnn/attention_graph.h"
#include "backends/cudnn/graph_stage.h"
#include "backends/cudnn/matrices.h"
#include "backends/cudnn/transformer_kernels.h"

// cuDNN's flash attention where it has an engine, which needs 16 bits. Otherwise cuBLAS's products
// in fp32, round a softmax of our own.

namespace zooparity::cudnn {
namespace {

using enum Role;

AttentionOperands OperandsOf(KernelBuilder& kernel) {
  const Operation& operation = kernel.problem().operation;
  AttentionOperands operands;
  int index = 0;
  for (const OperandInfo& input : InputsOf(operation))
    operands[input.role] = kernel.RowMajorInput(index++);
  index = 0;
  for (const OperandInfo& output : OutputsOf(operation))
    operands[output.role] = kernel.RowMajorOutput(index++);
  for (auto& [role, memory] : operands)
    memory = memory.As(memory.Lengths(), RowMajor(memory.Lengths()));
  return operands;
}

// Within the limits that NVIDIA's frontend checks before it asks for an engine.
bool SuitsFlashAttention(const AttentionOperands& operands) {
  const Nchw query(operands.at(kQuery).shape), value(operands.at(kValue).shape);
  const auto is_supported = [](int64_t features) { return features % 8 == 0 && features <= 128; };
  const bool needs_lengths =
      operands.contains(kDy) && cudnnGetVersion() <= 91500 && value.h % 128 != 0;
  return IsNarrow(operands.at(kQuery).type) && is_supported(query.w) && is_supported(value.w) &&
         query.h * value.h > 1 && !needs_lengths;
}

absl::Status ThenFlashAttention(KernelBuilder& kernel, AttentionOperands operands, float scale) {
  // The backward engines accept a mask with one row for all queries, but do not support it.
  if (operands.contains(kMask) && operands.contains(kDy) &&
      operands[kMask].shape[2] < operands[kQuery].shape[2]) {
    Memory repeated = operands[kMask];
    repeated.shape[2] = operands[kQuery].shape[2];
    repeated.layout.set_strides(2, 0);
    operands[kMask] = kernel.Scratch(repeated.shape, RowMajor(repeated.shape));
    kernel.ThenCopy(repeated, operands[kMask]);
  }
  ASSIGN_OR_RETURN(const OperationGraph graph, operands.contains(kDy)
                                                   ? AttentionBackwardGraph(kernel, operands, scale)
                                                   : AttentionGraph(operands, scale));
  RETURN_IF_ERROR(ThenExecuteShared(kernel, graph, ":attention"));
  kernel.RoundsNarrowly();
  return absl::OkStatus();
}

// Its operands are in fp32. It leaves the softmax's weights in `products`, and in the backward pass
// turns `gradients` into that of the products.
void ThenWeigh(KernelBuilder& kernel, const AttentionOperands& all, float scale,
               const Memory& products, const Memory& gradients = {}) {
  const Nchw shape(products.shape);
  Scores scores{.rows = shape.n * shape.c * shape.h,
                .heads = shape.c,
                .queries = shape.h,
                .keys = shape.w,
                .scale = scale};
  for (int axis = 0; axis < 4 && all.contains(kMask); ++axis) {
    const Memory& mask = all.at(kMask);
    scores.mask_strides[axis] = mask.shape[axis] == 1 ? 0 : mask.layout.strides(axis);
  }
  kernel.Then([=, stream = kernel.gpu().stream()](const Buffers& buffers) {
    const auto floats = [&](Role role) {
      return all.contains(role) ? all.at(role).Floats(buffers) : nullptr;
    };
    Scores placed = scores;
    placed.products = products.Floats(buffers);
    placed.mask = floats(kMask);
    placed.log_sums = floats(kLogSum);
    if (!all.contains(kDy)) return CALL(LaunchAttentionWeights, stream, placed);
    return CALL(LaunchAttentionWeightsBackward, stream, placed, floats(kY), floats(kDy),
                all.at(kY).shape[3], gradients.Floats(buffers));
  });
}

void ThenProducts(KernelBuilder& kernel, const AttentionOperands& operands, float scale) {
  const Operation& operation = kernel.problem().operation;
  AttentionOperands wide = operands;
  for (const OperandInfo& input : InputsOf(operation))
    wide[input.role] = kernel.Widened(operands.at(input.role));
  std::vector<Role> narrow;
  for (const OperandInfo& output : OutputsOf(operation)) {
    const Memory& own = operands.at(output.role);
    if (IsNarrow(own.type))
      wide[narrow.emplace_back(output.role)] = kernel.Scratch(own.shape, own.layout);
  }
  const Memory &query = wide.at(kQuery), &key = wide.at(kKey), &value = wide.at(kValue);
  const Shape shape = {query.shape[0], query.shape[1], query.shape[2], key.shape[2]};
  const Memory weights = kernel.Scratch(shape, RowMajor(shape));
  ThenMultiply(kernel, {query}, {key, CUBLAS_OP_T}, weights);
  if (wide.contains(kDy)) {
    const Memory dscores = kernel.Scratch(shape, weights.layout);
    ThenMultiply(kernel, {wide.at(kDy)}, {value, CUBLAS_OP_T}, dscores);
    ThenWeigh(kernel, wide, scale, weights, dscores);
    ThenMultiply(kernel, {dscores}, {key}, wide.at(kDquery));
    ThenMultiply(kernel, {dscores, CUBLAS_OP_T}, {query}, wide.at(kDkey));
    ThenMultiply(kernel, {weights, CUBLAS_OP_T}, {wide.at(kDy)}, wide.at(kDvalue));
  } else {
    ThenWeigh(kernel, wide, scale, weights);
    ThenMultiply(kernel, {weights}, {value}, wide.at(kY));
  }
  for (const Role role : narrow) kernel.ThenCopy(wide.at(role), operands.at(role));
  kernel.AlsoName("cuda:softmax");
}

absl::Status Attend(KernelBuilder& kernel) {
  const AttentionOperands operands = OperandsOf(kernel);
  if (operands.contains(kDropout)) return absl::UnimplementedError("its attention has no dropout");
  const auto scale = static_cast<float>(kernel.problem().operation.attributes().coefficients(0));
  if (SuitsFlashAttention(operands)) {
    absl::Status added = ThenFlashAttention(kernel, operands, scale);
    if (added.ok() || absl::IsResourceExhausted(added)) return added;
  }
  ThenProducts(kernel, operands, scale);
  return absl::OkStatus();
}

}  // namespace

void AddAttention(Table& table) {
  table.Add(ATTENTION, Attend);
  table.Add(ATTENTION_BACKWARD, Attend);
}

}  // namespace zooparity::cudnn
