#include "backends/cudnn/kernel_builder.h"

#include <algorithm>
#include <utility>

#include "backends/cudnn/kernels.h"
#include "core/recording/layout.h"

namespace zooparity::cudnn {

KernelBuilder::KernelBuilder(const Problem& problem, Gpu& gpu, SharedPlans& shared_plans)
    : problem_(problem), gpu_(gpu), shared_plans_(shared_plans) {
  kernel_.output_layouts.resize(problem.output_shapes.size());
  kernel_.deterministic = gpu.settings().deterministic;
}

Layout KernelBuilder::Preferred(const Shape& shape) const {
  return gpu_.settings().channels_last ? ChannelsLast(shape) : RowMajor(shape);
}

Memory KernelBuilder::Input(int index) const {
  const Problem::Operand& input = problem_.inputs[index];
  // One kind of Memory serves both directions.
  return {input.shape, input.layout, input.type, [index](const Buffers& buffers) {
            return const_cast<std::byte*>(buffers.inputs[index]);
          }};
}

Memory KernelBuilder::Input(int index, const Layout& wanted) {
  const Memory recorded = Input(index);
  if (SameLayout(recorded.shape, recorded.layout, wanted))
    return recorded.As(recorded.shape, wanted);
  Memory copy = Scratch(recorded.shape, wanted, recorded.type);
  ThenCopy(recorded, copy);
  return copy;
}

Memory KernelBuilder::Widened(const Memory& memory) {
  if (memory.type == DATA_TYPE_F32) return memory;
  Memory copy = Scratch(memory.shape, memory.layout);
  ThenCopy(memory, copy);
  return copy;
}

Memory KernelBuilder::Output(int index, const Layout& layout) {
  kernel_.output_layouts[index] = layout;
  return {output_shape(index), layout, problem_.output_types[index],
          [index](const Buffers& buffers) { return buffers.outputs[index]; }};
}

Memory KernelBuilder::Scratch(const Shape& shape, const Layout& layout, DataType type) {
  return {shape, layout, type, Workspace(layout.capacity() * SizeOf(type)).address};
}

Memory KernelBuilder::Workspace(int64_t bytes) {
  const size_t index = kernel_.workspace_bytes.size();
  kernel_.workspace_bytes.push_back(bytes);
  return {.address = [index](const Buffers& buffers) { return buffers.workspaces[index]; }};
}

Memory KernelBuilder::Saved(int64_t elements) {
  if (!problem_.operation.has_forward()) kernel_.saved_bytes = elements * int64_t{sizeof(float)};
  return {{elements}, RowMajor({elements}), DATA_TYPE_F32, [](const Buffers& buffers) {
            return buffers.saved;
          }};
}

absl::StatusOr<const std::byte*> KernelBuilder::Upload(std::span<const std::byte> bytes) {
  if (bytes.empty()) return nullptr;
  ASSIGN_OR_RETURN(const Device::Memory memory, gpu_.Allocate(bytes.size()));
  RETURN_IF_ERROR(gpu_.Copy(bytes.data(), memory.get(), bytes.size()));
  RETURN_IF_ERROR(gpu_.Finish());
  return constants_.emplace_back(memory).get();
}

void KernelBuilder::ThenCopy(const Memory& from, const Memory& to) {
  const std::vector<int64_t> lengths = to.Lengths(), from_strides = from.Strides(),
                             to_strides = to.Strides();
  std::vector<StridedCopy::Axis> axes;
  for (size_t i = 0; i < lengths.size(); ++i) {
    if (lengths[i] > 1) axes.push_back({lengths[i], from_strides[i], to_strides[i]});
  }
  // Neighbouring threads write neighbouring addresses.
  std::ranges::sort(axes, {}, &StridedCopy::Axis::to_stride);
  StridedCopy copy{1, {axes.empty() ? StridedCopy::Axis{1, 1, 1} : axes[0]}};
  for (size_t i = 1; i < axes.size(); ++i) {
    StridedCopy::Axis& last = copy.axes[copy.count - 1];
    const bool continues = axes[i].from_stride == last.length * last.from_stride &&
                           axes[i].to_stride == last.length * last.to_stride;
    if (continues) {
      last.length *= axes[i].length;
    } else {
      copy.axes[copy.count++] = axes[i];
    }
  }
  Then([=, stream = gpu_.stream()](const Buffers& buffers) {
    return CALL(LaunchCopy, stream, copy, from.Typed(buffers), to.Typed(buffers));
  });
}

void KernelBuilder::ThenZero(const Memory& memory) {
  Then([=, stream = gpu_.stream()](const Buffers& buffers) {
    return CALL(cudaMemsetAsync, memory(buffers), 0, memory.Bytes(), stream);
  });
}

void KernelBuilder::Offer(const std::string& implementation) {
  if (!problem_.list_offers) return;
  v1::Offer& offer = kernel_.offers.emplace_back();
  offer.set_implementation(implementation);
  offer.set_variant(gpu_.settings().channels_last ? "nhwc" : "nchw");
}

void KernelBuilder::Name(const std::string& implementation, DataType factors, Algorithm algorithm) {
  kernel_.implementation = implementation;
  kernel_.factors = factors;
  kernel_.algorithm = algorithm;
}

void KernelBuilder::AlsoName(const std::string& part) { kernel_.implementation += "+" + part; }

Kernel KernelBuilder::Build() && {
  kernel_.run = [stages = std::move(stages_),
                 constants = std::move(constants_)](const Buffers& buffers) {
    for (const Stage& stage : stages) RETURN_IF_ERROR(stage(buffers));
    return absl::OkStatus();
  };
  return std::move(kernel_);
}

}  // namespace zooparity::cudnn
