#include "backends/worker/executor.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/recording/layout.h"
#include "proto/status_macros.h"

namespace zooparity {
namespace {

// All ones is a NaN in every floating-point format, so an element left unwritten cannot pass.
constexpr uint8_t kPoison = 0xff;

Problem ProblemOf(const Program& program, int index, const std::vector<Layout>& layouts) {
  Problem problem{.index = index, .operation = program.operations(index)};
  for (const TensorId id : problem.operation.inputs()) {
    const Tensor& tensor = program.tensors(id);
    problem.inputs.push_back({ShapeOf(tensor), tensor.type(), layouts[id]});
  }
  for (const TensorId id : problem.operation.outputs()) {
    problem.output_shapes.push_back(ShapeOf(program.tensors(id)));
  }
  return problem;
}

absl::Status CheckCarries(const Program& program, const std::vector<Layout>& layouts) {
  for (const Carry& carry : program.carries()) {
    const Tensor& state = program.tensors(carry.state());
    if (SameLayout(ShapeOf(state), layouts[carry.state()], layouts[carry.updated()])) continue;
    return absl::UnimplementedError(
        absl::StrCat("the update of ", state.layer(), " changes the layout of its ", state.name()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(Backend& backend, const Program& program,
                                                           int recording_fd, Recording inputs) {
  ASSIGN_OR_RETURN(Counter counter, Counter::Map(recording_fd));
  std::vector<Layout> layouts;
  for (const Tensor& tensor : program.tensors()) layouts.push_back(RowMajor(ShapeOf(tensor)));

  std::vector<Kernel> kernels;
  for (int index = 0; index < program.operations_size(); ++index) {
    counter.Store(index);
    ASSIGN_OR_RETURN(Kernel kernel, backend.Prepare(ProblemOf(program, index, layouts)));
    const Operation& operation = program.operations(index);
    for (int i = 0; i < operation.outputs_size(); ++i) {
      layouts[operation.outputs(i)] = kernel.output_layouts[i];
    }
    kernels.push_back(std::move(kernel));
  }
  counter.Store(std::nullopt);
  RETURN_IF_ERROR(CheckCarries(program, layouts));

  Manifest manifest;
  *manifest.mutable_program() = program;
  *manifest.mutable_plan() = PlaceBuffers(program, layouts);
  for (const Kernel& kernel : kernels) {
    Implementation& implementation = *manifest.mutable_plan()->add_implementations();
    implementation.set_name(kernel.implementation);
    implementation.set_precision(kernel.precision);
    implementation.set_algorithm(kernel.algorithm);
  }
  RETURN_IF_ERROR(GrowSharedMemory(recording_fd, manifest.plan().bytes()));
  ASSIGN_OR_RETURN(Recording recording,
                   Recording::Map(std::move(manifest), recording_fd, Mapping::Access::kReadWrite));

  std::unique_ptr<Executor> executor(new Executor(backend.device(), std::move(kernels),
                                                  std::move(counter), std::move(recording),
                                                  std::move(inputs)));
  RETURN_IF_ERROR(executor->Allocate());
  return executor;
}

Executor::Executor(Device& device, std::vector<Kernel> kernels, Counter counter,
                   Recording recording, Recording inputs)
    : device_(device),
      kernels_(std::move(kernels)),
      counter_(std::move(counter)),
      recording_(std::move(recording)),
      inputs_(std::move(inputs)) {}

// One allocation for each tensor, so that compute-sanitizer sees a kernel leave its buffer.
absl::Status Executor::Allocate() {
  for (TensorId id = 0; id < program().tensors_size(); ++id) {
    ASSIGN_OR_RETURN(tensors_.emplace_back(), device_.Mirror(recording_.Buffer(id)));
  }
  int64_t scratch_bytes = 0;
  for (const Kernel& kernel : kernels_) {
    scratch_bytes = std::max(scratch_bytes, kernel.scratch_bytes);
    ASSIGN_OR_RETURN(saved_.emplace_back(), device_.Allocate(kernel.saved_bytes));
  }
  ASSIGN_OR_RETURN(scratch_, device_.Allocate(scratch_bytes));
  ASSIGN_OR_RETURN(fingerprints_,
                   device_.Mirror(std::as_writable_bytes(recording_.fingerprints())));
  ASSIGN_OR_RETURN(exposed_counter_, device_.Expose(counter_.page()));
  return absl::OkStatus();
}

absl::Status Executor::RunStep(int step) {
  RETURN_IF_ERROR(device_.Fill(fingerprints_.get(), recording_.fingerprints().size_bytes(), 0));
  RETURN_IF_ERROR(LoadInputs(step));
  RETURN_IF_ERROR(PoisonOutputs());
  absl::Status ran = RunOperations();
  // Even after a failed launch: the counter is right only once the queue has drained.
  ran.Update(device_.Finish());
  RETURN_IF_ERROR(ran);
  return CopyOut();
}

absl::Status Executor::LoadInputs(int step) {
  if (step > 0) {
    for (const Carry& carry : program().carries()) {
      RETURN_IF_ERROR(device_.Copy(tensors_[carry.updated()].get(), tensors_[carry.state()].get(),
                                   BytesOf(carry.state())));
    }
  }
  for (TensorId id = 0; id < program().tensors_size(); ++id) {
    const Tensor& tensor = recording_.tensor(id);
    if (tensor.origin() == ORIGIN_COMPUTED) continue;
    if (tensor.origin() == ORIGIN_BATCH || step == 0) {
      recording_.View(id).Write(inputs_.View(inputs_.Find(KeyOf(tensor)).value()).Read());
      RETURN_IF_ERROR(device_.Copy(recording_.Buffer(id).data(), tensors_[id].get(), BytesOf(id)));
    }
    RETURN_IF_ERROR(TakeFingerprint(id));
  }
  return absl::OkStatus();
}

absl::Status Executor::PoisonOutputs() {
  for (TensorId id = 0; id < program().tensors_size(); ++id) {
    if (recording_.tensor(id).origin() != ORIGIN_COMPUTED) continue;
    RETURN_IF_ERROR(device_.Fill(tensors_[id].get(), BytesOf(id), kPoison));
  }
  return absl::OkStatus();
}

absl::Status Executor::RunOperations() {
  for (int index = 0; index < program().operations_size(); ++index) {
    const Operation& operation = program().operations(index);
    Kernel::Buffers buffers{
        .scratch = scratch_.get(),
        .saved = saved_[operation.has_forward() ? operation.forward() : index].get()};
    for (const TensorId id : operation.inputs()) buffers.inputs.push_back(tensors_[id].get());
    for (const TensorId id : operation.outputs()) buffers.outputs.push_back(tensors_[id].get());

    RETURN_IF_ERROR(Announce(index));
    RETURN_IF_ERROR(kernels_[index].run(buffers));
    for (const TensorId id : operation.outputs()) RETURN_IF_ERROR(TakeFingerprint(id));
  }
  return Announce(std::nullopt);
}

absl::Status Executor::Announce(std::optional<int> operation) {
  return device_.Signal(reinterpret_cast<uint64_t*>(exposed_counter_.get()),
                        Counter::Encode(operation));
}

absl::Status Executor::CopyOut() {
  for (TensorId id = 0; id < program().tensors_size(); ++id) {
    RETURN_IF_ERROR(device_.Copy(tensors_[id].get(), recording_.Buffer(id).data(), BytesOf(id)));
  }
  const std::span<std::byte> fingerprints = std::as_writable_bytes(recording_.fingerprints());
  RETURN_IF_ERROR(device_.Copy(fingerprints_.get(), fingerprints.data(), fingerprints.size()));
  return device_.Finish();
}

absl::Status Executor::TakeFingerprint(TensorId id) {
  auto* const sums = reinterpret_cast<uint64_t*>(fingerprints_.get());
  return device_.AddFingerprint(tensors_[id].get(), BytesOf(id), sums + id);
}

}  // namespace zooparity
