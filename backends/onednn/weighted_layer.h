#ifndef ZOOPARITY_BACKENDS_ONEDNN_WEIGHTED_LAYER_H_
#define ZOOPARITY_BACKENDS_ONEDNN_WEIGHTED_LAYER_H_

#include <map>

#include "backends/onednn/kernel_builder.h"
#include "core/program/operations.h"

// Convolution and inner product take the same arguments in each of their three passes.

namespace zooparity::onednn {

// The descriptor of a bias, or the empty one that means there is none.
inline Desc BiasDesc(const KernelBuilder& kernel, bool present, const Shape& weight) {
  return present ? kernel.Tagged({weight[0]}, Tag::x) : Desc();
}

// For a grouped convolution oneDNN wants the groups as an axis of their own.
inline KernelBuilder::Memory Weights(KernelBuilder& kernel, const Desc& wanted) {
  const Shape& shape = kernel.input_shape(1);
  if (DimsOf(wanted) == shape) return kernel.Input(1, wanted);
  return kernel.Reordered(
      kernel.Input(1, kernel.Plain(shape)).ViewedAs(kernel.Plain(DimsOf(wanted))), wanted);
}

template <typename Primitive>
void RunForward(KernelBuilder& kernel, Primitive primitive) {
  kernel.Choose(primitive);
  std::map<int, KernelBuilder::Memory> arguments = {
      {DNNL_ARG_SRC, kernel.Input(0, primitive.src_desc())},
      {DNNL_ARG_WEIGHTS, Weights(kernel, primitive.weights_desc())},
      {DNNL_ARG_DST, kernel.Output(0, primitive.dst_desc())}};
  const Operation& operation = kernel.problem().operation;
  if (HasBias(operation)) arguments[DNNL_ARG_BIAS] = kernel.Input(operation.inputs_size() - 1);
  // The primitive adds what it finds in its destination.
  if (operation.attributes().has_addend())
    kernel.AppendReorder(kernel.Input(2), arguments[DNNL_ARG_DST]);
  kernel.Run(primitive, arguments);
}

template <typename Primitive>
void RunBackwardData(KernelBuilder& kernel, Primitive primitive) {
  kernel.Choose(primitive);
  kernel.Run(primitive, {{DNNL_ARG_DIFF_DST, kernel.Input(0, primitive.diff_dst_desc())},
                         {DNNL_ARG_WEIGHTS, Weights(kernel, primitive.weights_desc())},
                         {DNNL_ARG_DIFF_SRC, kernel.Output(0, primitive.diff_src_desc())}});
}

template <typename Primitive>
void RunBackwardWeights(KernelBuilder& kernel, Primitive primitive) {
  kernel.Choose(primitive);
  const Desc native = primitive.diff_weights_desc();
  const Shape& shape = kernel.output_shape(0);
  const bool grouped = DimsOf(native) != shape;
  const KernelBuilder::Memory dweight = grouped ? kernel.Scratch(native) : kernel.Output(0, native);
  std::map<int, KernelBuilder::Memory> arguments = {
      {DNNL_ARG_SRC, kernel.Input(0, primitive.src_desc())},
      {DNNL_ARG_DIFF_DST, kernel.Input(1, primitive.diff_dst_desc())},
      {DNNL_ARG_DIFF_WEIGHTS, dweight}};
  if (kernel.problem().output_shapes.size() > 1) {
    arguments[DNNL_ARG_DIFF_BIAS] = kernel.Output(1, primitive.diff_bias_desc());
  }
  kernel.Run(primitive, arguments);
  if (grouped)
    kernel.AppendReorder(
        dweight, kernel.Output(0, kernel.Plain(shape)).ViewedAs(kernel.Plain(DimsOf(native))));
}

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_WEIGHTED_LAYER_H_
