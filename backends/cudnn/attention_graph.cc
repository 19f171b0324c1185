#include "backends/cudnn/attention_graph.h"

#include <optional>
#include <utility>

namespace zooparity::cudnn {
namespace {

using enum Role;

Memory Like(const Shape& shape) { return {shape, RowMajor(shape)}; }

// The same elements, with the last two axes swapped.
Memory Turned(Memory memory) {
  std::swap(memory.shape[2], memory.shape[3]);
  memory.layout.mutable_strides()->SwapElements(2, 3);
  return memory;
}

// Writes the operations of one graph. Each returns its result. The first error is kept for Finish.
class Pattern {
 public:
  using Tensor = GraphObject;

  explicit Pattern(const AttentionOperands& operands) : operands_(operands) {
    const Shape &query = operands.at(kQuery).shape, &key = operands.at(kKey).shape;
    scores_ = Like({query[0], query[1], query[2], key[2]});
    rows_ = Like({query[0], query[1], query[2], 1});
  }

  const Memory& scores() const { return scores_; }
  const Memory& rows() const { return rows_; }

  Tensor Stored(const Memory& memory) { return Kept(graph_.Tensor(memory)); }
  Tensor Stored(Role role) { return Stored(operands_.at(role)); }
  Tensor Scalar(float value) { return Kept(graph_.Scalar(value)); }
  Tensor Virtual(const Memory& like, DataType type = DATA_TYPE_F32) {
    return Kept(graph_.VirtualTensor(like, type));
  }

  Tensor Multiply(const Tensor& a, const Tensor& b, const Tensor& product) {
    const GraphObject kind =
        Kept(GraphObject(CUDNN_BACKEND_MATMUL_DESCRIPTOR)
                 .Set(CUDNN_ATTR_MATMUL_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                 .Finalize());
    Append(GraphObject(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR)
               .SetObject(CUDNN_ATTR_OPERATION_MATMUL_ADESC, a)
               .SetObject(CUDNN_ATTR_OPERATION_MATMUL_BDESC, b)
               .SetObject(CUDNN_ATTR_OPERATION_MATMUL_CDESC, product)
               .SetObject(CUDNN_ATTR_OPERATION_MATMUL_DESC, kind));
    return product;
  }

  Tensor Map(cudnnPointwiseMode_t mode, const Tensor& x, const std::optional<Tensor>& other,
             const Tensor& y) {
    const GraphObject kind =
        Kept(GraphObject(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                 .Set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                 .Set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                 .Finalize());
    GraphObject operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.SetObject(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, kind)
        .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .SetObject(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
    if (other) operation.SetObject(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *other);
    Append(operation);
    return y;
  }
  Tensor MapScores(cudnnPointwiseMode_t mode, const Tensor& x,
                   const std::optional<Tensor>& other = std::nullopt) {
    return Map(mode, x, other, Virtual(scores_));
  }

  Tensor ReduceRows(cudnnReduceTensorOp_t mode, const Tensor& x) {
    const GraphObject kind =
        Kept(GraphObject(CUDNN_BACKEND_REDUCTION_DESCRIPTOR)
                 .Set(CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, mode)
                 .Set(CUDNN_ATTR_REDUCTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                 .Finalize());
    Tensor y = Virtual(rows_);
    Append(GraphObject(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR)
               .SetObject(CUDNN_ATTR_OPERATION_REDUCTION_DESC, kind)
               .SetObject(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x)
               .SetObject(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, y));
    return y;
  }

  Tensor Reshape(const Tensor& x, const Tensor& y) {
    Append(GraphObject(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR)
               .SetObject(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x)
               .SetObject(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, y));
    return y;
  }

  // What the softmax is taken of.
  Tensor Scores(const Tensor& query, const Tensor& turned_key, const Tensor& scale) {
    const Tensor scaled =
        MapScores(CUDNN_POINTWISE_MUL, Multiply(query, turned_key, Virtual(scores_)), scale);
    return operands_.contains(kMask) ? MapScores(CUDNN_POINTWISE_ADD, scaled, Stored(kMask))
                                     : scaled;
  }

  absl::StatusOr<OperationGraph> Finish() && {
    RETURN_IF_ERROR(status_);
    return std::move(graph_);
  }

 private:
  GraphObject Kept(const absl::StatusOr<GraphObject>& made) {
    status_.Update(made.status());
    return made.ok() ? *made : GraphObject(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  }
  void Append(GraphObject& operation) { graph_.Append(Kept(operation.Finalize())); }

  const AttentionOperands& operands_;
  Memory scores_, rows_;
  OperationGraph graph_;
  absl::Status status_;
};

using Tensor = Pattern::Tensor;

}  // namespace

absl::StatusOr<OperationGraph> AttentionGraph(const AttentionOperands& operands, float scale) {
  Pattern p(operands);
  const Tensor query = p.Stored(kQuery), key = p.Stored(Turned(operands.at(kKey))),
               scores = p.Scores(query, key, p.Scalar(scale));
  const Tensor largest = p.ReduceRows(CUDNN_REDUCE_TENSOR_MAX, scores);
  const Tensor powers =
      p.MapScores(CUDNN_POINTWISE_EXP, p.MapScores(CUDNN_POINTWISE_SUB, scores, largest));
  const Tensor sum = p.ReduceRows(CUDNN_REDUCE_TENSOR_ADD, powers);
  const Tensor logarithm = p.Map(CUDNN_POINTWISE_LOG, sum, std::nullopt, p.Virtual(p.rows()));
  p.Map(CUDNN_POINTWISE_ADD, largest, logarithm,
        operands.contains(kLogSum) ? p.Stored(kLogSum) : p.Virtual(p.rows()));
  const Tensor weights =
      p.Map(CUDNN_POINTWISE_DIV, powers, sum, p.Virtual(p.scores(), operands.at(kQuery).type));
  const Tensor value = p.Stored(kValue);
  p.Multiply(weights, value, p.Stored(kY));
  return std::move(p).Finish();
}

absl::StatusOr<OperationGraph> AttentionBackwardGraph(KernelBuilder& kernel,
                                                      const AttentionOperands& operands,
                                                      float scale) {
  Pattern p(operands);
  const Memory& queries = operands.at(kQuery);
  const Tensor query = p.Stored(kQuery), key = p.Stored(Turned(operands.at(kKey))),
               value = p.Stored(Turned(operands.at(kValue))), y = p.Stored(kY), dy = p.Stored(kDy),
               factor = p.Scalar(scale), one = p.Scalar(1);
  const auto turned = [&](const Tensor& scores) {
    return p.Reshape(scores, p.Virtual(Turned(p.scores()), queries.type));
  };

  // The pattern has a factor here for dropout, and stores the result.
  const Tensor sums = p.ReduceRows(CUDNN_REDUCE_TENSOR_ADD,
                                   p.Map(CUDNN_POINTWISE_MUL, dy, y, p.Virtual(operands.at(kY))));
  const Tensor offsets = p.Map(CUDNN_POINTWISE_MUL, sums, one,
                               p.Stored(kernel.Scratch(p.rows().shape, p.rows().layout)));

  const Tensor scores = p.Scores(query, key, factor);
  const Tensor weights =
      p.MapScores(CUDNN_POINTWISE_EXP, p.MapScores(CUDNN_POINTWISE_SUB, scores, p.Stored(kLogSum)));
  const Tensor turned_weights = turned(weights);
  p.Multiply(turned_weights, dy, p.Stored(kDvalue));

  Tensor dscores =
      p.MapScores(CUDNN_POINTWISE_SUB, p.Multiply(dy, value, p.Virtual(p.scores())), offsets);
  dscores =
      p.MapScores(CUDNN_POINTWISE_MUL, p.MapScores(CUDNN_POINTWISE_MUL, dscores, weights), factor);
  const Tensor turned_dscores = turned(dscores);
  p.Multiply(turned_dscores, query, p.Stored(kDkey));

  // A buffer for the sums in fp32 asks for the kernel that adds them with atomics.
  const Tensor plain_key = p.Reshape(key, p.Virtual(operands.at(kKey))), dquery = p.Stored(kDquery);
  if (kernel.gpu().settings().deterministic) {
    p.Multiply(dscores, plain_key, dquery);
  } else {
    const Tensor wide = p.Stored(kernel.Scratch(queries.shape, queries.layout));
    p.Map(CUDNN_POINTWISE_IDENTITY, p.Multiply(dscores, plain_key, wide), std::nullopt, dquery);
  }
  return std::move(p).Finish();
}

}  // namespace zooparity::cudnn
