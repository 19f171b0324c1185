#include "core/program/formula.h"

#include <map>

#include "backends/onednn/kernel_builder.h"

namespace zooparity::onednn {
namespace {

using dnnl::algorithm;
using Memory = KernelBuilder::Memory;

// Returns false if the library has no primitive for the whole formula. Its logarithm is left out:
// by design that is off by up to 73 units, where a formula's may be off by 8.
bool RunPrimitive(KernelBuilder& kernel) {
  static const auto* const unary =
      new std::map<std::string, algorithm>{{"x0 abs", algorithm::eltwise_abs},
                                           {"x0 exp", algorithm::eltwise_exp},
                                           {"x0 sqrt", algorithm::eltwise_sqrt}};
  static const auto* const binary = new std::map<std::string, algorithm>{
      {"x0 x1 /", algorithm::binary_div},   {"x0 x1 max", algorithm::binary_max},
      {"x0 x1 min", algorithm::binary_min}, {"x0 x1 <", algorithm::binary_lt},
      {"x0 x1 <=", algorithm::binary_le},   {"x0 x1 ==", algorithm::binary_eq}};
  const std::string& formula = kernel.problem().operation.attributes().formula();
  if (!unary->contains(formula) && !binary->contains(formula)) return false;
  const Memory x = kernel.Input(0), y = kernel.Output(0, x.desc);
  if (unary->contains(formula)) {
    kernel.Run(DescribeUnary<dnnl::eltwise_forward>(unary->at(formula), x.desc, 0.0F, 0.0F),
               {{DNNL_ARG_SRC, x}, {DNNL_ARG_DST, y}});
  } else {
    kernel.Run(Describe<dnnl::binary>(binary->at(formula), x.desc, x.desc, x.desc),
               {{DNNL_ARG_SRC_0, x}, {DNNL_ARG_SRC_1, kernel.Input(1, x.desc)}, {DNNL_ARG_DST, y}});
  }
  return true;
}

// The loop works in fp64, so that no overflow on the way is ever blamed on the library.
void Compute(KernelBuilder& kernel) {
  if (RunPrimitive(kernel)) return;
  const Operation& operation = kernel.problem().operation;
  std::vector<Memory> inputs;
  inputs.reserve(operation.inputs_size());
  for (int i = 0; i < operation.inputs_size(); ++i) inputs.push_back(kernel.Widened(i));
  kernel.Name("plain:formula");
  kernel.RunInFp32(
      0,
      [inputs, count = ElementCount(kernel.output_shape(0)),
       formula = ParseFormula(operation.attributes().formula(), operation.inputs_size()).value()](
          const Kernel::Buffers& buffers, float* result) {
        std::vector<const float*> x;
        x.reserve(inputs.size());
        for (const Memory& input : inputs)
          x.push_back(static_cast<const float*>(input.address(buffers)));
#pragma omp parallel for
        for (int64_t i = 0; i < count; ++i)
          result[i] = static_cast<float>(Evaluate(formula, [&](int input) { return x[input][i]; }));
      });
}

}  // namespace

void AddFormulas(Table& table) { table.Add(FORMULA, Compute); }

}  // namespace zooparity::onednn
