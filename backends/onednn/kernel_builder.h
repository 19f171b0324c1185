#ifndef ZOOPARITY_BACKENDS_ONEDNN_KERNEL_BUILDER_H_
#define ZOOPARITY_BACKENDS_ONEDNN_KERNEL_BUILDER_H_

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/onednn/layouts.h"
#include "backends/worker/kernel_table.h"

namespace zooparity::onednn {

// Row-major.
inline Desc InFp32(const Shape& shape) { return {shape, TypeOf(DATA_TYPE_F32), StridesOf(shape)}; }

// Puts a kernel together from a primitive and the reorders round it. Throws dnnl::error.
class KernelBuilder {
 public:
  // A buffer whose address is known only when the kernel runs.
  struct Memory {
    Desc desc;
    std::function<void*(const Kernel::Buffers&)> address;

    Memory ViewedAs(const Desc& other) const { return {other, address}; }
  };

  // `image_tag` is the layout asked of convolutions; Tag::any leaves it to the library.
  KernelBuilder(const Problem& problem, Tag image_tag);

  const Problem& problem() const { return problem_; }
  const Shape& input_shape(int index) const { return problem_.inputs[index].shape; }
  const Shape& output_shape(int index) const { return problem_.output_shapes[index]; }
  Tag image_tag() const { return image_tag_; }

  // These have the type of the first input.
  Desc Tagged(const Shape& shape, Tag tag) const {
    return {shape, TypeOf(problem_.inputs[0].type), tag};
  }
  Desc Strided(const Shape& shape, const Dims& strides) const {
    return {shape, TypeOf(problem_.inputs[0].type), strides};
  }
  // Images or volumes, in the layout that is asked of convolutions.
  Desc Images(const Shape& shape) const;
  // Row-major.
  Desc Plain(const Shape& shape) const { return Strided(shape, StridesOf(shape)); }

  // As it was recorded.
  Memory Input(int index) const;
  // Reordered into scratch, unless it has the wanted layout already.
  Memory Input(int index, const Desc& wanted) { return Reordered(Input(index), wanted); }
  // Likewise, row-major and in fp32.
  Memory Widened(int index) { return Input(index, InFp32(input_shape(index))); }
  Memory Reordered(const Memory& memory, const Desc& wanted);
  Memory Output(int index, const Desc& desc);
  Memory Scratch(const Desc& desc);
  Memory Saved(const Desc& desc);

  // Moves the kernel's main primitive on to the implementation that the problem names. Its layouts
  // and its workspace may change with that.
  void Choose(dnnl::primitive_desc& primitive);

  // The primitive that gives the kernel its name. It is chosen now, if it has not been.
  void Run(const dnnl::primitive_desc& primitive, std::map<int, Memory> arguments);
  // Sum, concat and reorder offer no choice.
  void Run(const dnnl::primitive_desc_base& primitive, std::map<int, Memory> arguments);
  // One that runs before or after it.
  void Append(const dnnl::primitive_desc_base& primitive, std::map<int, Memory> arguments);
  void AppendReorder(const Memory& from, const Memory& to);
  // For a kernel that does nothing else.
  void RunReorder(const Memory& from, const Memory& to);
  void RunOnHost(std::function<void(const Kernel::Buffers&)> code);
  // The code fills an output as Widened would give it, which is then rounded to the output's type.
  void RunInFp32(int output, const std::function<void(const Kernel::Buffers&, float*)>& code);
  // It rounds intermediate values to the 16 bits of its operands.
  void RoundsNarrowly() { kernel_.narrow_roundings = 1; }
  // For a kernel that has no primitive, since the library has none for its job.
  void Name(const std::string& implementation) { kernel_.implementation = implementation; }

  Kernel Build() &&;

 private:
  const Problem& problem_;
  const Tag image_tag_;
  Kernel kernel_;
  std::vector<std::function<void(const Kernel::Buffers&)>> stages_;
};

// The geometry of a window, as primitives take it.
struct WindowDims {
  WindowDims(const Operation& operation, const Shape& input);

  Dims size;
  Dims strides;
  // oneDNN's dilation counts the gaps between taps.
  Dims gaps;
  Dims padding;
  // It has no ceil mode.
  Dims end_padding;
};

absl::Status ToStatus(const dnnl::error& error);

using Table = KernelTable<void(KernelBuilder&)>;

void AddActivations(Table& table);
void AddAttention(Table& table);
void AddBatchNorm(Table& table);
void AddBroadcasts(Table& table);
void AddConvolutions(Table& table);
void AddDense(Table& table);
void AddEmbeddings(Table& table);
void AddFormulas(Table& table);
void AddGroupNorms(Table& table);
void AddLosses(Table& table);
void AddLrn(Table& table);
void AddMatrixProducts(Table& table);
void AddMovements(Table& table);
void AddPooling(Table& table);
void AddResampling(Table& table);
void AddSoftmax(Table& table);
void AddSums(Table& table);

}  // namespace zooparity::onednn

#endif  // ZOOPARITY_BACKENDS_ONEDNN_KERNEL_BUILDER_H_
