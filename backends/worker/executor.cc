#include "backends/worker/executor.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "backends/worker/stress.h"
#include "core/base/status_macros.h"
#include "core/program/operations.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

Problem ProblemOf(const Program& program, int index, const std::vector<Layout>& layouts) {
  Problem problem{.index = index, .operation = program.operations(index)};
  for (const TensorId id : problem.operation.inputs()) {
    const Tensor& tensor = program.tensors(id);
    problem.inputs.push_back({ShapeOf(tensor), tensor.type(), layouts[id]});
  }
  for (const TensorId id : problem.operation.outputs()) {
    problem.output_shapes.push_back(ShapeOf(program.tensors(id)));
    problem.output_types.push_back(program.tensors(id).type());
  }
  return problem;
}

// A kernel with a narrow operand promises sums in fp32, whatever it would do for a wide one.
Formats StatedFormats(const Program& program, const Operation& operation, const Kernel& kernel) {
  for (const TensorId id : {operation.outputs(0), operation.inputs(0)}) {
    const DataType type = program.tensors(id).type();
    if (IsNarrow(type)) return FormatsOf(FormatOf(type).precision);
  }
  Formats formats;
  formats.set_storage(kernel.accumulator);
  formats.set_factors(kernel.factors);
  formats.set_accumulator(kernel.accumulator);
  return formats;
}

// A recorded operation may have operands that the judge takes and no backend does.
absl::Status CheckOperands(const Problem& problem) {
  const auto check = [](const Shape& shape, DataType type, bool is_labels) -> absl::Status {
    if (shape.empty() || shape.size() > 5)
      return absl::UnimplementedError("it takes only tensors of one to five axes");
    const bool is_taken =
        is_labels ? type == DATA_TYPE_I32 : std::ranges::count(kBackendFormats, type) > 0;
    return is_taken
               ? absl::OkStatus()
               : absl::UnimplementedError(absl::StrCat("it takes no ", TypeName(type), " here"));
  };
  for (int i = 0; i < std::ssize(problem.inputs); ++i) {
    RETURN_IF_ERROR(check(problem.inputs[i].shape, problem.inputs[i].type,
                          FindInput(problem.operation, Role::kLabels) == i));
  }
  for (size_t i = 0; i < problem.output_shapes.size(); ++i)
    RETURN_IF_ERROR(check(problem.output_shapes[i], problem.output_types[i], /*is_labels=*/false));
  return absl::OkStatus();
}

absl::StatusOr<Kernel> PrepareAsAsked(Backend& backend, const Problem& problem) {
  RETURN_IF_ERROR(CheckOperands(problem));
  ASSIGN_OR_RETURN(Kernel kernel, backend.Prepare(problem));
  if (!problem.implementation.empty() && kernel.implementation != problem.implementation) {
    return absl::UnimplementedError(
        absl::StrCat("it does not offer ", problem.implementation, " for this operation"));
  }
  if (problem.list_offers && kernel.offers.empty())
    kernel.offers.emplace_back().set_implementation(kernel.implementation);
  return kernel;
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
                                                           int recording_fd, Recording inputs,
                                                           const Options& options) {
  ASSIGN_OR_RETURN(Counter counter, Counter::Map(recording_fd));
  std::vector<Layout> layouts;
  for (const Tensor& tensor : program.tensors()) layouts.push_back(RowMajor(ShapeOf(tensor)));
  for (const auto& [id, layout] : options.layouts) layouts[id] = layout;

  std::vector<Kernel> kernels;
  for (int index = 0; index < program.operations_size(); ++index) {
    counter.Store(index);
    Problem problem = ProblemOf(program, index, layouts);
    if (index + 1 == program.operations_size()) {
      problem.implementation = options.implementation;
      problem.list_offers = options.list_offers;
    }
    ASSIGN_OR_RETURN(Kernel kernel, PrepareAsAsked(backend, problem));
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
  *manifest.mutable_plan() = PlaceBuffers(program, layouts, options.schedule);
  manifest.mutable_plan()->set_copies_inputs(true);
  for (int index = 0; index < std::ssize(kernels); ++index) {
    const Kernel& kernel = kernels[index];
    Implementation& implementation = *manifest.mutable_plan()->add_implementations();
    implementation.set_name(kernel.implementation);
    *implementation.mutable_formats() = StatedFormats(program, program.operations(index), kernel);
    implementation.set_algorithm(kernel.algorithm);
    implementation.set_narrow_roundings(kernel.narrow_roundings);
    implementation.set_deterministic(kernel.deterministic);
    implementation.set_library_command(kernel.library_command);
    implementation.mutable_offers()->Assign(kernel.offers.begin(), kernel.offers.end());
  }
  RETURN_IF_ERROR(GrowSharedMemory(recording_fd, manifest.plan().bytes()));
  ASSIGN_OR_RETURN(Recording recording,
                   Recording::Map(std::move(manifest), recording_fd, Mapping::Access::kReadWrite));

  std::unique_ptr<Executor> executor(new Executor(backend.device(), std::move(kernels),
                                                  std::move(counter), std::move(recording),
                                                  std::move(inputs), options.stress));
  RETURN_IF_ERROR(executor->Allocate());
  return executor;
}

Executor::Executor(Device& device, std::vector<Kernel> kernels, Counter counter,
                   Recording recording, Recording inputs, bool stress)
    : device_(device),
      kernels_(std::move(kernels)),
      counter_(std::move(counter)),
      recording_(std::move(recording)),
      inputs_(std::move(inputs)),
      stress_(stress),
      plan_(recording_.plan()) {}

// In one piece, which one copy delivers. But on a strict device each buffer ends at a trap.
absl::Status Executor::MirrorRecording() {
  const Device::Padding padding = device_.padding();
  const std::span<std::byte> whole = recording_.bytes().subspan(Counter::kPageBytes);
  pinned_ = device_.Pin(whole);
  mirrored_ = padding.strict ? recording_.trail() : whole;
  ASSIGN_OR_RETURN(mirror_, device_.Mirror(mirrored_));
  for (TensorId id = 0; id < program().tensors_size(); ++id) {
    const std::span<std::byte> zoned = GuardedMemory::WithZones(recording_.Buffer(id), padding);
    Device::Memory memory;
    if (padding.strict) {
      ASSIGN_OR_RETURN(memory, device_.Mirror(zoned));
    } else {
      memory = Device::Memory(mirror_, OnDevice(zoned.front()));
    }
    tensors_.emplace_back(std::move(memory), zoned.size(), padding);
  }
  plan_.set_in_place(BufferOf(0).data == recording_.Buffer(0).data());
  return absl::OkStatus();
}

absl::Status Executor::Allocate() {
  RETURN_IF_ERROR(MirrorRecording());

  std::vector<int64_t> largest;
  for (int index = 0; index < std::ssize(kernels_); ++index) {
    const Kernel& kernel = kernels_[index];
    largest.resize(std::max(largest.size(), kernel.workspace_bytes.size()));
    std::ranges::transform(kernel.workspace_bytes, largest, largest.begin(), std::ranges::max);
    if (kernel.saved_bytes == 0) continue;
    ASSIGN_OR_RETURN(GuardedMemory memory, GuardedMemory::Allocate(device_, kernel.saved_bytes));
    saved_.emplace(index, std::move(memory));
  }
  for (const int64_t bytes : largest) {
    ASSIGN_OR_RETURN(GuardedMemory memory, GuardedMemory::Allocate(device_, bytes));
    workspaces_.push_back(std::move(memory));
  }
  ASSIGN_OR_RETURN(exposed_counter_, device_.Expose(counter_.page()));
  return absl::OkStatus();
}

template <typename Entry>
Entry* Executor::OnDevice(Entry& entry) const {
  return reinterpret_cast<Entry*>(mirror_.get() +
                                  (reinterpret_cast<std::byte*>(&entry) - mirrored_.data()));
}

absl::Status Executor::BeginStep(int step) {
  RETURN_IF_ERROR(device_.Fill(mirror_.get(), recording_.trail().size(), 0));
  return LoadInputs(step);
}

absl::StatusOr<std::vector<double>> Executor::RunWindow(int first, int end) {
  window_ = {first, end};
  RETURN_IF_ERROR(PoisonOutputs(first, end));
  RETURN_IF_ERROR(device_.Finish());
  const absl::Status queued = RunOperations(first, end);
  // The counter is right only once the queue has drained. And a kernel that faulted makes later
  // launches fail, so the queue's own error is the cause.
  RETURN_IF_ERROR(device_.Finish());
  RETURN_IF_ERROR(queued);
  // The others lie between two kernels.
  ASSIGN_OR_RETURN(const std::vector<double> intervals, device_.TakeIntervals());
  std::vector<double> seconds;
  for (size_t i = 0; i < intervals.size(); i += 2) seconds.push_back(intervals[i]);
  return seconds;
}

absl::StatusOr<double> Executor::RunBareStep() {
  std::vector<Kernel::Buffers> buffers(kernels_.size());
  Watched unwatched;
  for (int index = 0; index < std::ssize(kernels_); ++index)
    buffers[index] = BuffersOf(index, unwatched);
  const auto began = std::chrono::steady_clock::now();
  for (size_t index = 0; index < kernels_.size(); ++index)
    RETURN_IF_ERROR(kernels_[index].run(buffers[index]));
  RETURN_IF_ERROR(device_.Finish());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
}

absl::Status Executor::LoadInputs(int step) {
  if (step > 0) {
    for (const Carry& carry : program().carries()) {
      const GuardedBuffer state = BufferOf(carry.state());
      RETURN_IF_ERROR(device_.Copy(BufferOf(carry.updated()).data, state.data, state.bytes));
    }
  }
  for (TensorId id = 0; id < program().tensors_size(); ++id) {
    const Tensor& tensor = recording_.tensor(id);
    if (tensor.origin() == ORIGIN_COMPUTED) continue;
    if (tensor.origin() == ORIGIN_BATCH || step == 0) {
      recording_.View(id).CopyFrom(inputs_.View(inputs_.Find(KeyOf(tensor)).value()));
      const GuardedBuffer buffer = BufferOf(id);
      RETURN_IF_ERROR(device_.Copy(recording_.Buffer(id).data(), buffer.data, buffer.bytes));
    }
    RETURN_IF_ERROR(TakeFingerprint(id));
  }
  return absl::OkStatus();
}

// All at once, so that it can bypass the caches. The kernels then find their memory as cold as in
// any other program.
absl::Status Executor::PoisonOutputs(int first, int end) {
  std::vector<Patch> patches;
  for (int index = first; index < end; ++index) {
    for (const TensorId id : program().operations(index).outputs())
      patches.push_back(BufferOf(id).Poison());
  }
  return device_.FillAll(patches);
}

absl::Status Executor::RunOperations(int first, int end) {
  std::optional<Stress> stress;
  if (stress_) stress.emplace(device_);
  for (int index = first; index < end; ++index) {
    if (stress) stress->Hesitate();
    RETURN_IF_ERROR(RunOperation(index));
  }
  return Announce(std::nullopt);
}

Kernel::Buffers Executor::BuffersOf(int index, Watched& written) const {
  const Operation& operation = program().operations(index);
  const Kernel& kernel = kernels_[index];

  const auto watch = [&](const GuardedBuffer& buffer, Overrun& overrun) {
    return written.emplace_back(buffer, OnDevice(overrun)).first.data;
  };

  Kernel::Buffers buffers;
  for (const TensorId id : operation.inputs()) buffers.inputs.push_back(BufferOf(id).data);
  for (const TensorId id : operation.outputs())
    buffers.outputs.push_back(watch(BufferOf(id), recording_.output_overruns()[id]));
  Overrun& workspace_overrun = recording_.workspace_overruns()[index];
  for (size_t i = 0; i < kernel.workspace_bytes.size(); ++i) {
    buffers.workspaces.push_back(
        watch(workspaces_[i].Place(kernel.workspace_bytes[i]), workspace_overrun));
  }
  const int saver = operation.has_forward() ? operation.forward() : index;
  if (saved_.contains(saver)) {
    const GuardedBuffer saved = saved_.at(saver).Place(kernels_[saver].saved_bytes);
    buffers.saved = saver == index ? watch(saved, workspace_overrun) : saved.data;
  }
  return buffers;
}

// Guards are set right before the operation and read right after it, so what they show is its own.
absl::Status Executor::RunOperation(int index) {
  Watched written;
  const Kernel::Buffers buffers = BuffersOf(index, written);
  RETURN_IF_ERROR(Announce(index));
  std::vector<Patch> zones;
  for (const auto& [buffer, overrun] : written)
    std::ranges::copy(buffer.Zones(overrun), std::back_inserter(zones));
  // The outputs come first, and have their poison already.
  std::vector<Patch> fills = zones;
  for (size_t i = buffers.outputs.size(); i < written.size(); ++i)
    fills.push_back(written[i].first.Poison());
  RETURN_IF_ERROR(device_.FillAll(fills));
  RETURN_IF_ERROR(device_.MarkTime());
  RETURN_IF_ERROR(kernels_[index].run(buffers));
  RETURN_IF_ERROR(device_.MarkTime());
  RETURN_IF_ERROR(device_.AddMismatches(zones));
  for (const TensorId id : program().operations(index).outputs())
    RETURN_IF_ERROR(TakeFingerprint(id));
  return absl::OkStatus();
}

absl::Status Executor::Announce(std::optional<int> operation) {
  return device_.Signal(reinterpret_cast<uint64_t*>(exposed_counter_.get()),
                        Counter::Encode(operation));
}

absl::Status Executor::DeliverTensor(TensorId id) {
  const GuardedBuffer buffer = BufferOf(id);
  return device_.Copy(buffer.data, recording_.Buffer(id).data(), buffer.bytes);
}

// In the middle of a step, the judge has the other tensors from an earlier window.
absl::Status Executor::Deliver() {
  const auto [first, end] = window_;
  const bool is_inner = first > 0 && end < program().operations_size();
  for (TensorId id = 0; device_.padding().strict && id < program().tensors_size(); ++id)
    RETURN_IF_ERROR(DeliverTensor(id));
  for (int index = first; is_inner && index < end; ++index) {
    const Operation& operation = program().operations(index);
    for (const auto* ids : {&operation.inputs(), &operation.outputs()}) {
      for (const TensorId id : *ids) RETURN_IF_ERROR(DeliverTensor(id));
    }
  }
  RETURN_IF_ERROR(device_.Copy(mirror_.get(), mirrored_.data(),
                               is_inner ? recording_.trail().size() : mirrored_.size()));
  return device_.Finish();
}

absl::Status Executor::TakeFingerprint(TensorId id) {
  const GuardedBuffer buffer = BufferOf(id);
  return device_.AddFingerprint(buffer.data, buffer.bytes, OnDevice(recording_.fingerprints()[id]));
}

}  // namespace zooparity
