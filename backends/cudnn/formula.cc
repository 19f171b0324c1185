#include "backends/cudnn/formula.h"

#include <algorithm>
#include <map>

#include "backends/cudnn/broadcast.h"
#include "backends/cudnn/transformer_kernels.h"

namespace zooparity::cudnn {
namespace {

absl::Status Compute(KernelBuilder& kernel) {
  static const auto* const own =
      new std::map<std::string, cudnnOpTensorOp_t>{{"x0 sqrt", CUDNN_OP_TENSOR_SQRT},
                                                   {"x0 x1 max", CUDNN_OP_TENSOR_MAX},
                                                   {"x0 x1 min", CUDNN_OP_TENSOR_MIN}};
  const Operation& operation = kernel.problem().operation;
  const std::string& formula = operation.attributes().formula();
  const Memory y = kernel.Output(0, kernel.Input(0).layout);
  std::vector<Memory> inputs;
  inputs.reserve(operation.inputs_size());
  for (int i = 0; i < operation.inputs_size(); ++i) inputs.push_back(kernel.Input(i, y.layout));
  if (own->contains(formula)) {
    kernel.Name("cudnn:op_tensor");
    return ThenCombine(kernel, own->at(formula), inputs[0], inputs[inputs.size() > 1 ? 1 : 0], y);
  }
  kernel.Name("cuda:formula");
  return ThenEvaluate(kernel, formula, inputs, y);
}

}  // namespace

absl::Status ThenEvaluate(KernelBuilder& kernel, const std::string& formula,
                          const std::vector<Memory>& inputs, const Memory& y) {
  ASSIGN_OR_RETURN(const Formula words, ParseFormula(formula, static_cast<int>(inputs.size())));
  int depth = 0, deepest = 0;
  for (const Word& word : words) deepest = std::max(deepest, depth += 1 - word.arity);
  if (inputs.size() > Evaluation::kMostInputs || deepest > Evaluation::kMostDepth)
    return absl::UnimplementedError("the formula has too many inputs, or is nested too deeply");
  ASSIGN_OR_RETURN(const Word* const uploaded, kernel.Constant(words));
  kernel.Then([=, count = static_cast<int>(words.size()),
               stream = kernel.gpu().stream()](const Buffers& buffers) {
    Evaluation evaluation{uploaded, count};
    for (size_t i = 0; i < inputs.size(); ++i) evaluation.inputs[i] = inputs[i].Typed(buffers);
    return CALL(LaunchFormula, stream, evaluation, y.layout.capacity(), y.Typed(buffers));
  });
  return absl::OkStatus();
}

void AddFormulas(Table& table) { table.Add(FORMULA, Compute); }

}  // namespace zooparity::cudnn
