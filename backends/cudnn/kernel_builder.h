#ifndef ZOOPARITY_BACKENDS_CUDNN_KERNEL_BUILDER_H_
#define ZOOPARITY_BACKENDS_CUDNN_KERNEL_BUILDER_H_

#include <array>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "backends/cudnn/engines.h"
#include "backends/cudnn/gpu.h"
#include "backends/cudnn/memory.h"
#include "backends/worker/kernel_table.h"
#include "core/program/program.h"

namespace zooparity::cudnn {

// cuDNN's alpha and beta, which it takes by address.
inline constexpr float kOne = 1;
inline constexpr float kZero = 0;

// See ThenExecuteShared.
using SharedPlans = std::map<std::string, EnginePlan>;

// Puts a kernel together from library calls and the layout conversions round them.
class KernelBuilder {
 public:
  using Stage = std::function<absl::Status(const Buffers&)>;

  KernelBuilder(const Problem& problem, Gpu& gpu, SharedPlans& shared_plans);

  const Problem& problem() const { return problem_; }
  const Shape& input_shape(int index) const { return problem_.inputs[index].shape; }
  const Shape& output_shape(int index) const { return problem_.output_shapes[index]; }
  Gpu& gpu() const { return gpu_; }
  SharedPlans& shared_plans() const { return shared_plans_; }

  // The side's layout for images and filters.
  Layout Preferred(const Shape& shape) const;

  // As it was recorded.
  Memory Input(int index) const;
  // Converted into scratch, unless it has the wanted layout already.
  Memory Input(int index, const Layout& wanted);
  Memory RowMajorInput(int index) { return Input(index, RowMajor(input_shape(index))); }
  // Likewise, unless it is fp32 already.
  Memory Widened(const Memory& memory);
  Memory Output(int index, const Layout& layout);
  Memory RowMajorOutput(int index) { return Output(index, RowMajor(output_shape(index))); }
  Memory Scratch(const Shape& shape, const Layout& layout, DataType type = DATA_TYPE_F32);
  Memory Workspace(int64_t bytes);
  Memory Saved(int64_t elements);

  // Copied to the GPU now, and kept for as long as the kernel.
  template <typename Element>
  absl::StatusOr<const Element*> Constant(const std::vector<Element>& values) {
    ASSIGN_OR_RETURN(const std::byte* address, Upload(std::as_bytes(std::span(values))));
    return reinterpret_cast<const Element*>(address);
  }

  void Then(Stage stage) { stages_.push_back(std::move(stage)); }
  // The two may differ in layout and in type.
  void ThenCopy(const Memory& from, const Memory& to);
  void ThenZero(const Memory& memory);
  // Lists an implementation, if the problem asks for that.
  void Offer(const std::string& implementation);
  void Name(const std::string& implementation, DataType factors = DATA_TYPE_F32,
            Algorithm algorithm = ALGORITHM_DIRECT);
  // For a fused operation that cuDNN has no single kernel for.
  void AlsoName(const std::string& part);
  // It rounds intermediate values to the 16 bits of its operands.
  void RoundsNarrowly() { kernel_.narrow_roundings = 1; }

  Kernel Build() &&;

 private:
  absl::StatusOr<const std::byte*> Upload(std::span<const std::byte> bytes);

  const Problem& problem_;
  Gpu& gpu_;
  SharedPlans& shared_plans_;
  Kernel kernel_;
  std::vector<Stage> stages_;
  std::vector<Device::Memory> constants_;
};

using Table = KernelTable<absl::Status(KernelBuilder&)>;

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

}  // namespace zooparity::cudnn

#endif  // ZOOPARITY_BACKENDS_CUDNN_KERNEL_BUILDER_H_
