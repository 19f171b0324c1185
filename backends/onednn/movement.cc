#include <algorithm>

#include "backends/onednn/kernel_builder.h"
#include "core/recording/layout.h"

namespace zooparity::onednn {
namespace {

constexpr int kChannelAxis = 1;

// The format of `model`, unless one of `channel_counts` ends inside one of its blocks: a view of a
// blocked tensor cannot.
Tag TagForCuts(const Problem::Operand& model, const Dims& channel_counts) {
  for (const Layout::Block& block : model.layout.blocks()) {
    if (std::ranges::any_of(channel_counts,
                            [&](int64_t count) { return count % block.size() != 0; })) {
      return TagOf(model.shape, ChannelsLast(model.shape));
    }
  }
  return TagOf(model.shape, model.layout);
}

// Left to itself, the primitive may give its result a layout that has no name, and so that no
// other primitive can be told of.
void Concat(KernelBuilder& kernel) {
  const std::vector<Problem::Operand>& inputs = kernel.problem().inputs;
  Dims channel_counts;
  for (const Problem::Operand& input : inputs) channel_counts.push_back(input.shape[1]);
  const Tag tag = TagForCuts(inputs[0], channel_counts);

  const Desc whole = kernel.Tagged(kernel.output_shape(0), tag);
  std::map<int, KernelBuilder::Memory> arguments = {{DNNL_ARG_DST, kernel.Output(0, whole)}};
  std::vector<Desc> parts;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    parts.push_back(kernel.Tagged(inputs[i].shape, tag));
    arguments[DNNL_ARG_MULTIPLE_SRC + i] = kernel.Input(i, parts.back());
  }
  kernel.Run(DescribeJoin<dnnl::concat>(whole, kChannelAxis, parts), arguments);
}

void Slice(KernelBuilder& kernel) {
  const Problem::Operand& x = kernel.problem().inputs[0];
  const Shape& shape = kernel.output_shape(0);
  Dims origin(shape.size());
  origin[kChannelAxis] = kernel.problem().operation.attributes().first_channel();
  const Tag tag = TagForCuts(x, {origin[kChannelAxis], shape[kChannelAxis]});
  const KernelBuilder::Memory whole = kernel.Input(0, kernel.Tagged(x.shape, tag));
  kernel.RunReorder(whole.ViewedAs(whole.desc.submemory_desc(shape, origin)),
                    kernel.Output(0, kernel.Tagged(shape, tag)));
}

void Reshape(KernelBuilder& kernel) {
  const Shape &from = kernel.input_shape(0), &to = kernel.output_shape(0);
  kernel.RunReorder(kernel.Input(0),
                    kernel.Output(0, kernel.Plain(to)).ViewedAs(kernel.Plain(from)));
}

void Transpose(KernelBuilder& kernel) {
  const Shape &from = kernel.input_shape(0), &to = kernel.output_shape(0);
  const Dims own_strides = StridesOf(to);
  Dims strides(from.size());
  for (int axis = 0; axis < std::ssize(to); ++axis)
    strides[kernel.problem().operation.attributes().permutation(axis)] = own_strides[axis];
  kernel.RunReorder(kernel.Input(0),
                    kernel.Output(0, kernel.Plain(to)).ViewedAs(kernel.Strided(from, strides)));
}

}  // namespace

void AddMovements(Table& table) {
  table.Add(CONCAT, Concat);
  table.Add(SLICE, Slice);
  table.Add(RESHAPE, Reshape);
  table.Add(TRANSPOSE, Transpose);
}

}  // namespace zooparity::onednn
