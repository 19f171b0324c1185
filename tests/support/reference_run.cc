#include "tests/support/reference_run.h"

#include "core/base/status_macros.h"

namespace zooparity {

absl::StatusOr<std::unique_ptr<ReferenceRun>> ReferenceRun::Start(Job job) {
  std::unique_ptr<ReferenceRun> run(new ReferenceRun(std::move(job)));
  Manifest manifest;
  *manifest.mutable_program() = run->job_.sides[0].program;
  ASSIGN_OR_RETURN(run->inputs_, Inputs::Create(run->job_));
  ASSIGN_OR_RETURN(const Descriptor memory, CreateSharedMemory("test", Counter::kPageBytes));
  ASSIGN_OR_RETURN(run->executor_, Executor::Create(run->backend_, manifest.program(), memory.get(),
                                                    run->inputs(), {}));
  *manifest.mutable_plan() = run->executor_->plan();
  ASSIGN_OR_RETURN(run->recording_,
                   Recording::Map(manifest, memory.get(), Mapping::Access::kReadWrite));
  return run;
}

absl::Status ReferenceRun::Step(int step) {
  RETURN_IF_ERROR(inputs_->Make(job_.request.seed(), step));
  RETURN_IF_ERROR(executor_->BeginStep(step));
  return executor_->RunWindow(0, job_.sides[0].program.operations_size()).status();
}

}  // namespace zooparity
