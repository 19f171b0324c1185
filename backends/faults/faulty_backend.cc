#include "backends/faults/faulty_backend.h"

#include <cmath>
#include <random>

#include "backends/faults/fault_kind.h"
#include "core/base/status_macros.h"

namespace zooparity {

absl::StatusOr<Kernel> FaultyBackend::Prepare(const Problem& problem) {
  ASSIGN_OR_RETURN(Kernel kernel, healthy_.Prepare(problem));
  for (int input = 0; input < problem.operation.inputs_size(); ++input) {
    if (struck_.contains(problem.operation.inputs(input))) PlantInConsumer(problem, input, kernel);
  }
  for (const wire::Fault& fault : faults_) {
    if (fault.operation() == problem.index) RETURN_IF_ERROR(Plant(fault, problem, kernel));
  }
  return kernel;
}

absl::Status FaultyBackend::Plant(const wire::Fault& fault, const Problem& problem,
                                  Kernel& kernel) {
  using Needs = FaultKind::Needs;
  ASSIGN_OR_RETURN(const FaultKind* kind, FindFaultKind(fault.kind()));
  if (kind->needs == Needs::kWorkspace && kernel.workspace_bytes.empty())
    kernel.workspace_bytes.push_back(0);
  const TensorId victim = problem.operation.outputs(fault.output());
  if (kind->in_consumer != nullptr) struck_[victim] = nullptr;

  kernel.run = [this, &fault, kind, victim, problem, healthy = kernel,
                dice = std::mt19937_64(fault.seed()),
                previous = Values()](const Kernel::Buffers& buffers) mutable {
    const Strike strike{fault, device(), problem, healthy, buffers, previous};
    const bool due = !fault.has_step() || fault.step() == step_;
    // Not a standard distribution, since those differ between libraries.
    const bool strikes = due && std::ldexp(static_cast<double>(dice() >> 11), -53) < fault.rate();
    if (kind->in_consumer != nullptr) struck_[victim] = strikes ? kind : nullptr;
    if (strikes) return kind->strike(strike);
    RETURN_IF_ERROR(strike.RunHealthy());
    if (kind->needs == Needs::kPreviousOutput) {
      ASSIGN_OR_RETURN(previous, strike.Read(strike.victim(), strike.victim_buffer()));
    }
    return absl::OkStatus();
  };
  return absl::OkStatus();
}

void FaultyBackend::PlantInConsumer(const Problem& problem, int input, Kernel& kernel) {
  kernel.run = [this, problem, input, healthy = kernel](const Kernel::Buffers& buffers) {
    const FaultKind* const kind = struck_.at(problem.operation.inputs(input));
    if (kind == nullptr) return healthy.run(buffers);
    Values none;
    return kind->in_consumer(
        {wire::Fault::default_instance(), device(), problem, healthy, buffers, none}, input);
  };
}

}  // namespace zooparity
