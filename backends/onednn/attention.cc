#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "backends/onednn/attention_graph.h"

// The library's fused attention where it has that. Otherwise its matrix products in fp32, round a
// plain softmax.

namespace zooparity::onednn {
namespace {

using enum Role;
using Memory = KernelBuilder::Memory;

AttentionOperands OperandsOf(KernelBuilder& kernel) {
  const Problem& problem = kernel.problem();
  const auto plain = [](const Shape& shape, DataType type) {
    return Desc(shape, TypeOf(type), StridesOf(shape));
  };
  AttentionOperands operands;
  int index = 0;
  for (const OperandInfo& input : InputsOf(problem.operation)) {
    const auto& [shape, type, layout] = problem.inputs[index];
    operands[input.role] =
        kernel.Input(index++, plain(shape, type)).ViewedAs(plain(Nchw(shape).axes(), type));
  }
  index = 0;
  for (const OperandInfo& output : OutputsOf(problem.operation)) {
    const Shape& shape = kernel.output_shape(index);
    const DataType type = problem.output_types[index];
    operands[output.role] =
        kernel.Output(index++, plain(shape, type)).ViewedAs(plain(Nchw(shape).axes(), type));
  }
  return operands;
}

// The same elements, with the last two axes swapped.
Memory Turned(const Memory& memory) {
  Dims dims = DimsOf(memory.desc);
  std::swap(dims[2], dims[3]);
  return memory.ViewedAs({dims, TypeOf(memory.desc), Tag::abdc});
}

void Multiply(KernelBuilder& kernel, const Memory& a, const Memory& b, const Memory& product) {
  kernel.Append(Describe<dnnl::matmul>(a.desc, b.desc, product.desc),
                {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, product}});
}

// The rows of some operands in fp32, with one for each query. One that is absent has empty rows.
class Rows {
 public:
  Rows(const AttentionOperands& operands, Role role, const Kernel::Buffers& buffers) {
    if (!operands.contains(role)) return;
    shape_ = Nchw(DimsOf(operands.at(role).desc));
    values_ = static_cast<float*>(operands.at(role).address(buffers));
  }

  std::span<float> At(const Nchw& scores, int64_t row) const {
    if (values_ == nullptr) return {};
    const int64_t head = row / scores.h;
    return {values_ + shape_.Index(head / scores.c % shape_.n, head % scores.c % shape_.c,
                                   row % scores.h % shape_.h),
            static_cast<size_t>(shape_.w)};
  }

 private:
  Nchw shape_{{}};
  float* values_ = nullptr;
};

// Returns the logarithm of the sum.
float Softmax(std::span<float> scores) {
  const float largest = std::ranges::max(scores);
  double sum = 0;
  for (float& score : scores) sum += score = std::exp(score - largest);
  for (float& score : scores) score = static_cast<float>(score / sum);
  return static_cast<float>(largest + std::log(sum));
}

// Turns the products, which have the role kWeight, into the softmax's weights. The backward pass
// also turns kDweight from their gradient into that of the products.
void Weigh(const AttentionOperands& all, float scale, const Kernel::Buffers& buffers) {
  const Nchw shape(DimsOf(all.at(kWeight).desc));
  const Rows products(all, kWeight, buffers), gradients(all, kDweight, buffers),
      masks(all, kMask, buffers), log_sums(all, kLogSum, buffers), ys(all, kY, buffers),
      dys(all, kDy, buffers);
#pragma omp parallel for
  for (int64_t row = 0; row < shape.n * shape.c * shape.h; ++row) {
    const std::span<float> scores = products.At(shape, row), mask = masks.At(shape, row),
                           log_sum = log_sums.At(shape, row), dy = dys.At(shape, row);
    for (size_t j = 0; j < scores.size(); ++j)
      scores[j] = scale * scores[j] + (mask.empty() ? 0 : mask[j % mask.size()]);
    if (dy.empty()) {
      std::ranges::fill(log_sum, Softmax(scores));
      continue;
    }
    const auto offset = static_cast<float>(
        std::inner_product(dy.begin(), dy.end(), ys.At(shape, row).begin(), 0.0));
    const std::span<float> gradient = gradients.At(shape, row);
    for (size_t j = 0; j < scores.size(); ++j) {
      scores[j] = std::exp(scores[j] - log_sum[0]);
      gradient[j] = scale * scores[j] * (gradient[j] - offset);
    }
  }
}

void RunProducts(KernelBuilder& kernel, const AttentionOperands& operands, float scale) {
  const Operation& operation = kernel.problem().operation;
  AttentionOperands wide = operands;
  for (const OperandInfo& input : InputsOf(operation)) {
    Memory& memory = wide.at(input.role);
    memory = kernel.Reordered(memory, InFp32(DimsOf(memory.desc)));
  }
  std::vector<Role> narrow;
  for (const OperandInfo& output : OutputsOf(operation)) {
    const Desc own = operands.at(output.role).desc;
    if (own != InFp32(DimsOf(own)))
      wide[narrow.emplace_back(output.role)] = kernel.Scratch(InFp32(DimsOf(own)));
  }
  const Memory &query = wide.at(kQuery), &key = wide.at(kKey), &value = wide.at(kValue);
  Shape shape = DimsOf(query.desc);
  shape[3] = DimsOf(key.desc)[2];
  const Memory& weights = wide[kWeight] = kernel.Scratch(InFp32(shape));
  Multiply(kernel, query, Turned(key), weights);
  if (wide.contains(kDy))
    Multiply(kernel, wide.at(kDy), Turned(value), wide[kDweight] = kernel.Scratch(weights.desc));
  kernel.RunOnHost([wide, scale](const Kernel::Buffers& buffers) { Weigh(wide, scale, buffers); });
  if (wide.contains(kDy)) {
    Multiply(kernel, wide.at(kDweight), key, wide.at(kDquery));
    Multiply(kernel, Turned(wide.at(kDweight)), query, wide.at(kDkey));
    Multiply(kernel, Turned(weights), wide.at(kDy), wide.at(kDvalue));
  } else {
    Multiply(kernel, weights, value, wide.at(kY));
  }
  for (const Role role : narrow) kernel.AppendReorder(wide.at(role), operands.at(role));
  kernel.Name("matmul+plain:softmax");
}

// The graph would take these with the library's logarithm, which by design is off by up to 73
// units.
void AppendLogSums(KernelBuilder& kernel, AttentionOperands operands, float scale) {
  const auto widened = [&](Role role) {
    return kernel.Reordered(operands.at(role), InFp32(DimsOf(operands.at(role).desc)));
  };
  const Memory query = widened(kQuery), key = widened(kKey);
  Shape shape = DimsOf(query.desc);
  shape[3] = DimsOf(key.desc)[2];
  Multiply(kernel, query, Turned(key), operands[kWeight] = kernel.Scratch(InFp32(shape)));
  kernel.RunOnHost(
      [operands, scale](const Kernel::Buffers& buffers) { Weigh(operands, scale, buffers); });
}

void Attend(KernelBuilder& kernel) {
  const AttentionOperands operands = OperandsOf(kernel);
  if (operands.contains(kDropout)) throw Unimplemented("its attention has no dropout");
  const auto scale = static_cast<float>(kernel.problem().operation.attributes().coefficients(0));
  if (!RunAttentionGraph(kernel, operands, scale)) return RunProducts(kernel, operands, scale);
  if (operands.contains(kLogSum) && !operands.contains(kDy)) AppendLogSums(kernel, operands, scale);
  kernel.Name("graph:sdpa");
  if (IsNarrow(kernel.problem().inputs[0].type)) kernel.RoundsNarrowly();
}

}  // namespace

void AddAttention(Table& table) {
  table.Add(ATTENTION, Attend);
  table.Add(ATTENTION_BACKWARD, Attend);
}

}  // namespace zooparity::onednn
