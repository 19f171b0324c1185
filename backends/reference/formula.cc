#include "core/program/formula.h"

#include "backends/reference/families.h"

namespace zooparity::reference {
namespace {

void Compute(const Call& call) {
  const Formula formula =
      ParseFormula(call.operation.attributes().formula(), call.operation.inputs_size()).value();
  const Output& y = call.outputs[0];
  for (int64_t i = 0; i < y.size(); ++i)
    y[i] = Evaluate(formula, [&](int input) { return call.inputs[input][i]; });
}

}  // namespace

void AddFormulas(Table& table) { table.Add(FORMULA, Compute); }

}  // namespace zooparity::reference
