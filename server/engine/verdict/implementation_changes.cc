#include "server/engine/verdict/implementation_changes.h"

#include <map>
#include <string>
#include <utility>

#include "core/program/program.h"

namespace zooparity {
namespace {

using Work = std::pair<Opcode, TensorKey>;

Work WorkOf(const Program& program, int index) {
  const Operation& operation = program.operations(index);
  return {operation.opcode(), KeyOf(program.tensors(operation.outputs(0)))};
}

}  // namespace

void ListImplementationChanges(const Manifest& baseline, const Manifest& side, v1::Side& reported) {
  std::map<Work, std::string> before;
  for (int index = 0; index < baseline.plan().implementations_size(); ++index)
    before[WorkOf(baseline.program(), index)] = baseline.plan().implementations(index).name();

  for (int index = 0; index < side.plan().implementations_size(); ++index) {
    const std::string& now = side.plan().implementations(index).name();
    const auto old = before.find(WorkOf(side.program(), index));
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
