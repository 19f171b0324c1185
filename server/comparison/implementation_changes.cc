#include "server/comparison/implementation_changes.h"

#include <map>
#include <string>

#include "models/graph/program.h"

namespace zooparity {
namespace {

TensorKey ResultOf(const Program& program, int operation) {
  return KeyOf(program.tensors(program.operations(operation).outputs(0)));
}

}  // namespace

void ListImplementationChanges(const Manifest& baseline, const Manifest& side, v1::Side& reported) {
  std::map<TensorKey, std::string> before;
  for (int index = 0; index < baseline.plan().implementations_size(); ++index)
    before[ResultOf(baseline.program(), index)] = baseline.plan().implementations(index).name();

  for (int index = 0; index < side.plan().implementations_size(); ++index) {
    const std::string& now = side.plan().implementations(index).name();
    const auto old = before.find(ResultOf(side.program(), index));
    if (old == before.end() || old->second == now) continue;
    const Operation& operation = side.program().operations(index);
    v1::ImplementationChange& change = *reported.add_implementation_changes();
    change.set_layer(operation.layer());
    change.set_op(operation.family());
    change.set_phase(PhaseOf(side.program(), operation));
    change.set_baseline_implementation(old->second);
    change.set_implementation(now);
  }
}

}  // namespace zooparity
