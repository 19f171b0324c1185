#include "backends/cudnn/kernel_builder.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "backends/cudnn/kernels.h"
#include "backends/recording/layout.h"

namespace zooparity::cudnn {
namespace {

constexpr int kAxes = 4;

// Inputs too, since one kind of Memory serves both directions.
float* Floats(const std::byte* address) {
  return reinterpret_cast<float*>(const_cast<std::byte*>(address));
}

}  // namespace

std::vector<int64_t> Memory::Lengths() const {
  std::vector<int64_t> lengths = shape;
  lengths.resize(kAxes, 1);
  return lengths;
}

std::vector<int64_t> Memory::Strides() const {
  std::vector<int64_t> strides(layout.strides().begin(), layout.strides().end());
  strides.resize(kAxes, 1);
  return strides;
}

Memory Memory::Part(int axis, int64_t first, int64_t count) const {
  Memory view = *this;
  view.shape[axis] = count;
  view.address = [whole = address, offset = first * layout.strides(axis)](const Buffers& buffers) {
    return whole(buffers) + offset;
  };
  return view;
}

absl::StatusOr<Owned<cudnnTensorDescriptor_t>> Memory::Describe() const {
  if (layout.capacity() > std::numeric_limits<int>::max()) {
    return absl::UnimplementedError("cuDNN's descriptors stop at 2^31 - 1 elements");
  }
  const std::vector<int64_t> wide_lengths = Lengths(), wide_strides = Strides();
  const std::vector<int> lengths(wide_lengths.begin(), wide_lengths.end());
  const std::vector<int> strides(wide_strides.begin(), wide_strides.end());
  ASSIGN_OR_RETURN(auto descriptor,
                   Make(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor));
  RETURN_IF_ERROR(CALL(cudnnSetTensorNdDescriptor, descriptor.get(), CUDNN_DATA_FLOAT, kAxes,
                       lengths.data(), strides.data()));
  return descriptor;
}

KernelBuilder::KernelBuilder(const Problem& problem, Gpu& gpu) : problem_(problem), gpu_(gpu) {
  kernel_.output_layouts.resize(problem.output_shapes.size());
  kernel_.deterministic = gpu.settings().deterministic;
}

Layout KernelBuilder::Preferred(const Shape& shape) const {
  return gpu_.settings().channels_last ? ChannelsLast(shape) : RowMajor(shape);
}

Memory KernelBuilder::Input(int index) const {
  return {input_shape(index), problem_.inputs[index].layout,
          [index](const Buffers& buffers) { return Floats(buffers.inputs[index]); }};
}

Memory KernelBuilder::Input(int index, const Layout& wanted) {
  const Memory recorded = Input(index);
  if (SameLayout(recorded.shape, recorded.layout, wanted))
    return {recorded.shape, wanted, recorded.address};
  Memory copy = Scratch(recorded.shape, wanted);
  ThenCopy(recorded, copy);
  return copy;
}

Memory KernelBuilder::Output(int index, const Layout& layout) {
  kernel_.output_layouts[index] = layout;
  return {output_shape(index), layout,
          [index](const Buffers& buffers) { return Floats(buffers.outputs[index]); }};
}

Memory KernelBuilder::Scratch(const Shape& shape, const Layout& layout) {
  return {shape, layout, Workspace(layout.capacity() * int64_t{sizeof(float)}).address};
}

Memory KernelBuilder::Workspace(int64_t bytes) {
  const size_t index = kernel_.workspace_bytes.size();
  kernel_.workspace_bytes.push_back(bytes);
  return {.address = [index](const Buffers& buffers) { return Floats(buffers.workspaces[index]); }};
}

Memory KernelBuilder::Saved(int64_t elements) {
  if (!problem_.operation.has_forward()) kernel_.saved_bytes = elements * int64_t{sizeof(float)};
  return {.address = [](const Buffers& buffers) { return Floats(buffers.saved); }};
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
  // Neighbouring threads write neighbouring addresses.
  std::array<int, kAxes> axes = {0, 1, 2, 3};
  std::ranges::sort(axes, std::greater(), [&](int axis) { return to_strides[axis]; });
  StridedCopy copy{};
  for (int i = 0; i < kAxes; ++i) {
    copy.lengths[i] = lengths[axes[i]];
    copy.from_strides[i] = from_strides[axes[i]];
    copy.to_strides[i] = to_strides[axes[i]];
  }
  Then([=, stream = gpu_.stream()](const Buffers& buffers) {
    return CALL(LaunchCopy, stream, copy, from(buffers), to(buffers));
  });
}

void KernelBuilder::Offer(const std::string& implementation) {
  if (!problem_.list_offers) return;
  v1::Offer& offer = kernel_.offers.emplace_back();
  offer.set_implementation(implementation);
  offer.set_variant(gpu_.settings().channels_last ? "nhwc" : "nchw");
}

void KernelBuilder::Name(const std::string& implementation, v1::Precision precision,
                         Algorithm algorithm) {
  kernel_.implementation = implementation;
  kernel_.precision = precision;
  kernel_.algorithm = algorithm;
}

Kernel KernelBuilder::Build() && {
  kernel_.run = [stages = std::move(stages_),
                 constants = std::move(constants_)](const Buffers& buffers) {
    for (const Stage& stage : stages) RETURN_IF_ERROR(stage(buffers));
    return absl::OkStatus();
  };
  return std::move(kernel_);
}

}  // namespace zooparity::cudnn
