#include "backends/worker/worker.h"

#include <optional>
#include <utility>

#include "backends/faults/faulty_backend.h"
#include "backends/worker/executor.h"
#include "backends/worker/loaded_library.h"
#include "core/base/rest_threads.h"
#include "core/base/serve_requests.h"
#include "core/base/status_macros.h"
#include "core/recording/layout.h"

namespace zooparity {
namespace {

// Runs one real convolution. A library may load its parts on first use and abort if one is
// missing; that has to happen now, when it means "unavailable", and not in a user's first layer.
absl::Status Probe(Backend& backend, DataType type) {
  const Shape shape = {4, 4, 4, 4};
  const Shape result = {4, 4, 1, 1};
  Problem problem{.inputs = {{shape, type, RowMajor(shape)}, {shape, type, RowMajor(shape)}},
                  .output_shapes = {result},
                  .output_types = {type}};
  problem.operation.set_opcode(CONVOLUTION);
  *problem.operation.mutable_attributes()->mutable_window() =
      Slides::Square({.size = 4}).ToWindow();
  ASSIGN_OR_RETURN(const Kernel kernel, backend.Prepare(problem));

  Device& device = backend.device();
  const size_t input_bytes = ElementCount(shape) * SizeOf(type);
  ASSIGN_OR_RETURN(const Device::Memory input, device.Allocate(input_bytes));
  ASSIGN_OR_RETURN(const Device::Memory output,
                   device.Allocate(kernel.output_layouts[0].capacity() * SizeOf(type)));
  Kernel::Buffers buffers{{input.get(), input.get()}, {output.get()}};
  std::vector<Device::Memory> workspaces;
  for (const int64_t bytes : kernel.workspace_bytes) {
    ASSIGN_OR_RETURN(workspaces.emplace_back(), device.Allocate(bytes));
    buffers.workspaces.push_back(workspaces.back().get());
  }
  RETURN_IF_ERROR(device.Fill(input.get(), input_bytes, 0));
  RETURN_IF_ERROR(kernel.run(buffers));
  return device.Finish();
}

class Worker {
 public:
  explicit Worker(const BackendDefinition& definition) : definition_(definition) {}

  absl::StatusOr<wire::Reply> Handle(const wire::WorkerRequest& request,
                                     const std::vector<Descriptor>& fds) {
    switch (request.request_case()) {
      case wire::WorkerRequest::kDescribe:
        return Describe();
      case wire::WorkerRequest::kStart:
        return Start(request.start());
      case wire::WorkerRequest::kPrepare:
        return Prepare(request.prepare(), fds.at(0).get(), fds.at(1).get());
      case wire::WorkerRequest::kStep:
        return Step(request.step());
      case wire::WorkerRequest::kDeliver:
        RETURN_IF_ERROR(executor_->Deliver());
        return wire::Reply();
      case wire::WorkerRequest::kBareStep:
        return BareStep();
      case wire::WorkerRequest::kForget:
        executor_.reset();
        return wire::Reply();
      case wire::WorkerRequest::kDraw:
        return Draw(request.draw());
      case wire::WorkerRequest::REQUEST_NOT_SET:
        break;
    }
    return absl::UnimplementedError("the worker got a request that it does not know");
  }

 private:
  wire::Reply Describe() const {
    wire::Reply reply;
    wire::Description& description = *reply.mutable_description();
    description.set_summary(definition_.summary);
    description.mutable_options()->Assign(definition_.options.begin(), definition_.options.end());
    description.set_type(definition_.type);
    description.set_uses_gpu(definition_.uses_gpu);
    description.set_soname(definition_.soname);
    description.mutable_switches()->Assign(definition_.switches.begin(),
                                           definition_.switches.end());
    return reply;
  }

  absl::StatusOr<wire::Reply> Start(const wire::WorkerRequest::Start& start) {
    const OptionValues options(start.options().begin(), start.options().end());
    ASSIGN_OR_RETURN(backend_, definition_.create(options));
    RETURN_IF_ERROR(Probe(*backend_, definition_.type));
    Backend::Facts facts = backend_->Environment();
    facts.merge(RewritingFacts(options));
    wire::Reply reply;
    reply.mutable_environment()->mutable_facts()->insert(facts.begin(), facts.end());
    if (start.identify_library() && !definition_.soname.empty()) {
      for (const std::string& file : LoadedFiles(definition_.soname, definition_.symbol))
        reply.mutable_environment()->add_library_files(file);
    }
    if (const std::optional<int> gpu = backend_->device().gpu())
      reply.mutable_environment()->set_gpu(*gpu);
    return reply;
  }

  absl::StatusOr<wire::Reply> Prepare(const wire::WorkerRequest::Prepare& prepare, int recording_fd,
                                      int inputs_fd) {
    ASSIGN_OR_RETURN(Recording inputs,
                     Recording::Map(prepare.inputs(), inputs_fd, Mapping::Access::kReadOnly));
    planted_.emplace(*backend_, std::vector(prepare.faults().begin(), prepare.faults().end()));
    Executor::Options options{{prepare.layouts().begin(), prepare.layouts().end()},
                              prepare.stress(),
                              prepare.implementation(),
                              prepare.list_offers(),
                              prepare.schedule()};
    for (TensorId id = 0; prepare.own_layouts() && id < prepare.program().tensors_size(); ++id)
      options.layouts[id] = backend_->UsualLayout(ShapeOf(prepare.program().tensors(id)));
    ASSIGN_OR_RETURN(executor_, Executor::Create(*planted_, prepare.program(), recording_fd,
                                                 std::move(inputs), options));
    wire::Reply reply;
    *reply.mutable_plan() = executor_->plan();
    return reply;
  }

  absl::StatusOr<wire::Reply> Step(const wire::WorkerRequest::Step& window) {
    planted_->set_step(window.step());
    if (window.first_operation() == 0) RETURN_IF_ERROR(executor_->BeginStep(window.step()));
    ASSIGN_OR_RETURN(const std::vector<double> seconds,
                     executor_->RunWindow(window.first_operation(), window.end_operation()));
    wire::Reply reply;
    reply.mutable_kernel_times()->mutable_seconds()->Assign(seconds.begin(), seconds.end());
    return reply;
  }

  absl::StatusOr<wire::Reply> BareStep() {
    ASSIGN_OR_RETURN(const double seconds, executor_->RunBareStep());
    wire::Reply reply;
    reply.set_bare_step_seconds(seconds);
    return reply;
  }

  absl::StatusOr<wire::Reply> Draw(const v1::DrawRandomStreamsRequest& request) {
    wire::Reply reply;
    for (const uint64_t seed : request.seeds()) {
      ASSIGN_OR_RETURN(const v1::DrawRandomStreamsResponse draws,
                       backend_->DrawRandomStreams(seed));
      reply.mutable_draws()->MergeFrom(draws);
    }
    return reply;
  }

  const BackendDefinition& definition_;
  std::unique_ptr<Backend> backend_;
  std::optional<FaultyBackend> planted_;
  std::unique_ptr<Executor> executor_;
};

}  // namespace

int WorkerMain(const BackendDefinition& definition) {
  Worker worker(definition);
  return ServeRequests<wire::WorkerRequest>([&](const wire::WorkerRequest& request,
                                                const std::vector<Descriptor>& fds,
                                                Channel& /*server*/) {
    absl::StatusOr<wire::Reply> reply = worker.Handle(request, fds);
    // Bare steps follow each other as those of a training loop do.
    if (!request.has_bare_step()) RestThreads();
    return reply;
  });
}

}  // namespace zooparity
