// dump_reference MODEL BATCH IMAGE_SIZE STEPS LR MOMENTUM WEIGHT_DECAY
//
// Trains a zoo model on the reference with seed 1, for scripts/compare_with_pytorch.py. For each
// tensor of each step but the activations and their gradients, it writes to standard output the
// line "STEP LAYER PHASE NAME SHAPE" and then the elements as raw fp64.

#include <iostream>

#include "core/base/names.h"
#include "core/base/status_macros.h"
#include "tests/support/graph_runs.h"
#include "tests/support/reference_run.h"

namespace zooparity {
namespace {

void Write(const Recording& recording, int step) {
  for (TensorId id = 0; id < recording.program().tensors_size(); ++id) {
    const Tensor& tensor = recording.tensor(id);
    const bool is_activation =
        tensor.phase() == v1::PHASE_FORWARD || tensor.phase() == v1::PHASE_BACKWARD_DATA;
    if (is_activation && id != recording.program().loss()) continue;
    const Values values = recording.View(id).Read();
    std::cout << step << " " << tensor.layer() << " " << Name(tensor.phase()) << " "
              << tensor.name() << " " << ShapeName(ShapeOf(tensor)) << "\n";
    std::cout.write(reinterpret_cast<const char*>(values.data()),
                    std::ssize(values) * std::streamsize{sizeof(double)});
  }
}

absl::Status Dump(const std::vector<std::string>& arguments) {
  if (arguments.size() != 7) return absl::InvalidArgumentError("it takes seven arguments");
  v1::Comparison request = TestRequest({"reference", "reference"});
  request.set_model(arguments[0]);
  request.set_batch(std::stoi(arguments[1]));
  request.set_image_size(std::stoi(arguments[2]));
  request.set_steps(std::stoi(arguments[3]));
  request.set_lr(std::stod(arguments[4]));
  request.set_momentum(std::stod(arguments[5]));
  request.set_weight_decay(std::stod(arguments[6]));
  ASSIGN_OR_RETURN(Job job, PlanJob(request, TestPool().catalog()));
  ASSIGN_OR_RETURN(const auto run, ReferenceRun::Start(std::move(job)));
  for (int step = 0; step < request.steps(); ++step) {
    RETURN_IF_ERROR(run->Step(step));
    Write(run->recording(), step);
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace zooparity

int main(int argc, char** argv) {
  const absl::Status status = zooparity::Dump({argv + 1, argv + argc});
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
