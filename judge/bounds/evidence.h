#ifndef ZOOPARITY_JUDGE_BOUNDS_EVIDENCE_H_
#define ZOOPARITY_JUDGE_BOUNDS_EVIDENCE_H_

#include <optional>
#include <vector>

#include "core/program/operations.h"
#include "judge/bounds/bounds.h"

namespace zooparity::audit {

// One operation as a side recorded it, with its tensors in the form that an executor reads. Every
// input is finite, unless the operation's rule takes infinities.
template <typename Operand>
struct EvidenceOn {
  const Attributes& attributes() const { return operation.attributes(); }

  bool HasInput(Role role) const { return FindInput(operation, role).has_value(); }
  bool HasOutput(Role role) const { return FindOutput(operation, role).has_value(); }
  // The place among the outputs. The operation must have the role.
  int OutputOf(Role role) const { return FindOutput(operation, role).value(); }
  // The input that has the role, or else the output.
  const Operand& operator[](Role role) const {
    const std::optional<int> input = FindInput(operation, role);
    return input ? inputs[*input] : outputs[OutputOf(role)];
  }

  const Operation& operation;
  Rounding rounding;
  std::vector<Operand> inputs;
  std::vector<Operand> outputs;
};

class Recorded;
struct Expectation;

using Evidence = EvidenceOn<Recorded>;
// One for each output. An output that is judged from another's recorded value comes after it.
using Expectations = std::vector<Expectation>;

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_BOUNDS_EVIDENCE_H_
