#include "backends/onednn/kernel_builder.h"

#include <unordered_map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/onednn/benchdnn.h"

namespace zooparity::onednn {
namespace {

dnnl::reorder::primitive_desc DescribeReorder(const Desc& from, const Desc& to) {
  return {Cpu(), from, Cpu(), to, StrictAttributes()};
}

}  // namespace

KernelBuilder::KernelBuilder(const Problem& problem, Tag image_tag)
    : problem_(problem), image_tag_(image_tag) {
  kernel_.output_layouts.resize(problem.output_shapes.size());
}

Desc KernelBuilder::Images(const Shape& shape) const {
  if (shape.size() == 4 || image_tag_ == Tag::any) return Tagged(shape, image_tag_);
  return Tagged(shape, image_tag_ == Tag::nchw ? Tag::ncdhw : Tag::ndhwc);
}

KernelBuilder::Memory KernelBuilder::Input(int index) const {
  // dnnl::memory has no read-only form.
  return {DescOf(input_shape(index), problem_.inputs[index].type, problem_.inputs[index].layout),
          [index](const Kernel::Buffers& buffers) {
            return const_cast<std::byte*>(buffers.inputs[index]);
          }};
}

KernelBuilder::Memory KernelBuilder::Reordered(const Memory& memory, const Desc& wanted) {
  if (memory.desc == wanted) return memory.ViewedAs(wanted);
  Memory copy = Scratch(wanted);
  AppendReorder(memory, copy);
  return copy;
}

void KernelBuilder::AppendReorder(const Memory& from, const Memory& to) {
  Append(DescribeReorder(from.desc, to.desc), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

KernelBuilder::Memory KernelBuilder::Output(int index, const Desc& desc) {
  kernel_.output_layouts[index] = LayoutOf(desc);
  return {desc, [index](const Kernel::Buffers& buffers) { return buffers.outputs[index]; }};
}

KernelBuilder::Memory KernelBuilder::Scratch(const Desc& desc) {
  const size_t index = kernel_.workspace_bytes.size();
  kernel_.workspace_bytes.push_back(static_cast<int64_t>(desc.get_size()));
  return {desc, [index](const Kernel::Buffers& buffers) { return buffers.workspaces[index]; }};
}

KernelBuilder::Memory KernelBuilder::Saved(const Desc& desc) {
  if (!problem_.operation.has_forward())
    kernel_.saved_bytes = static_cast<int64_t>(desc.get_size());
  return {desc, [](const Kernel::Buffers& buffers) { return buffers.saved; }};
}

void KernelBuilder::Choose(dnnl::primitive_desc& primitive) {
  if (!kernel_.implementation.empty()) return;
  dnnl::handle<dnnl_primitive_desc_t> chosen;
  std::map<std::string, int> namesakes;
  do {
    std::string name = primitive.impl_info_str();
    if (const int count = ++namesakes[name]; count > 1) absl::StrAppend(&name, "#", count);
    if (problem_.list_offers) kernel_.offers.emplace_back().set_implementation(name);
    if (!chosen && (problem_.implementation.empty() || name == problem_.implementation)) {
      dnnl_primitive_desc_t copy = nullptr;
      dnnl::error::wrap_c_api(dnnl_primitive_desc_clone(&copy, primitive.get()),
                              "could not clone a primitive descriptor");
      chosen.reset(copy);
      kernel_.implementation = name;
    }
  } while ((!chosen || problem_.list_offers) && primitive.next_impl());
  if (!chosen) throw dnnl::error(dnnl_unimplemented, "that implementation is not on offer");
  static_cast<dnnl::handle<dnnl_primitive_desc_t>&>(primitive) = chosen;
}

void KernelBuilder::Run(const dnnl::primitive_desc& primitive, std::map<int, Memory> arguments) {
  dnnl::primitive_desc chosen = primitive;
  Choose(chosen);
  Run(static_cast<const dnnl::primitive_desc_base&>(chosen), std::move(arguments));
}

void KernelBuilder::Run(const dnnl::primitive_desc_base& primitive,
                        std::map<int, Memory> arguments) {
  if (kernel_.implementation.empty()) kernel_.implementation = primitive.impl_info_str();
  std::map<int, Desc> descs;
  for (const auto& [name, memory] : arguments) descs.emplace(name, memory.desc);
  kernel_.library_command = BenchdnnArguments(problem_, image_tag_, descs);
  Append(primitive, std::move(arguments));
}

void KernelBuilder::RunReorder(const Memory& from, const Memory& to) {
  Run(DescribeReorder(from.desc, to.desc), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
}

void KernelBuilder::RunOnHost(std::function<void(const Kernel::Buffers&)> code) {
  stages_.push_back(std::move(code));
}

void KernelBuilder::RunInFp32(int output,
                              const std::function<void(const Kernel::Buffers&, float*)>& code) {
  const Shape& shape = output_shape(output);
  const Memory result =
      Output(output, {shape, TypeOf(problem_.output_types[output]), StridesOf(shape)});
  const bool is_narrow = result.desc != InFp32(shape);
  const Memory wide = is_narrow ? Scratch(InFp32(shape)) : result;
  RunOnHost([code, wide](const Kernel::Buffers& buffers) {
    code(buffers, static_cast<float*>(wide.address(buffers)));
  });
  if (is_narrow) AppendReorder(wide, result);
}

void KernelBuilder::Append(const dnnl::primitive_desc_base& primitive,
                           std::map<int, Memory> arguments) {
  if (const Desc scratchpad = primitive.scratchpad_desc(); scratchpad.get_size() > 0) {
    arguments[DNNL_ARG_SCRATCHPAD] = Scratch(scratchpad);
  }
  stages_.emplace_back([code = dnnl::primitive(primitive.get()), stream = dnnl::stream(Cpu()),
                        arguments = std::move(arguments)](const Kernel::Buffers& buffers) mutable {
    std::unordered_map<int, dnnl::memory> bound;
    for (const auto& [name, memory] : arguments) {
      bound.emplace(name, dnnl::memory(memory.desc, Cpu(), memory.address(buffers)));
    }
    code.execute(stream, bound);
    stream.wait();
  });
}

Kernel KernelBuilder::Build() && {
  kernel_.run = [stages = std::move(stages_)](const Kernel::Buffers& buffers) {
    try {
      for (const auto& stage : stages) stage(buffers);
    } catch (const dnnl::error& error) {
      return ToStatus(error);
    }
    return absl::OkStatus();
  };
  return std::move(kernel_);
}

WindowDims::WindowDims(const Operation& operation, const Shape& input) {
  for (const Slide& slide : Slides::Of(operation).Along(input)) {
    const size_t axis = 2 + size.size();
    size.push_back(slide.size);
    strides.push_back(slide.stride);
    padding.push_back(slide.padding);
    gaps.push_back(slide.dilation - 1);
    end_padding.push_back(slide.EndReach(axis < input.size() ? input[axis] : 1));
  }
}

absl::Status ToStatus(const dnnl::error& error) {
  const std::string message =
      absl::StrCat("oneDNN: ", error.what(), " (status ", error.status, ")");
  if (error.status == dnnl_out_of_memory) return absl::ResourceExhaustedError(message);
  if (error.status == dnnl_unimplemented) return absl::UnimplementedError(message);
  return absl::InternalError(message);
}

}  // namespace zooparity::onednn
