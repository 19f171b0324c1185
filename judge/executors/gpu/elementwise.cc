#include "judge/bounds/elements.h"
#include "judge/executors/gpu/checks.h"

namespace zooparity::gpu_audit {
namespace {

struct Term {
  const float* values;
  audit::WeightedTerm weight;
};

// One channel of a table.
struct Column {
  const float* first;
  int64_t stride;
};

}  // namespace

Checks Relu(Chain chain, const Evidence& evidence) {
  const Table x = evidence.inputs[0];
  const Rounding rounding = evidence.rounding;
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    return audit::ReluValue(x(row, c), rounding);
  })};
}

Checks ReluBackward(Chain chain, const Evidence& evidence) {
  const Table y = evidence.inputs[0], dy = evidence.inputs[1], dx = evidence.outputs[0];
  const Rounding rounding = evidence.rounding;
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    return audit::ReluGradient(y(row, c), dy(row, c), dx(row, c), rounding);
  })};
}

Checks WeightedSum(Chain chain, const Evidence& evidence) {
  const auto count = static_cast<int>(evidence.inputs.size());
  std::vector<Term> all;
  all.reserve(count);
  for (int i = 0; i < count; ++i) {
    all.push_back({evidence.inputs[i].values,
                   audit::WeightedTerm(evidence.coefficients[i], count, evidence.rounding)});
  }
  const Term* const terms = chain.Constant(all);
  const int channels = evidence.outputs[0].c;
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    BoundedValue sum{};
    for (int i = 0; i < count; ++i) sum += terms[i].weight.Of(terms[i].values[row * channels + c]);
    return sum;
  })};
}

Checks CopyOfChannels(Chain chain, const Evidence& evidence) {
  std::vector<Column> all;
  for (const Table& x : evidence.inputs) {
    for (int c = 0; c < x.c; ++c) all.push_back({x.values + c, x.c});
  }
  const Column* const columns = chain.Constant(all) + evidence.first_channel;
  return {CheckOutput(chain, evidence, 0, audit::kWorstCase, [=] ZOOPARITY_KERNEL(int row, int c) {
    return BoundedValue{columns[c].first[row * columns[c].stride], 0};
  })};
}

}  // namespace zooparity::gpu_audit
