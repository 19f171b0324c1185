#include "judge/findings/results.h"

#include <algorithm>
#include <cmath>

namespace zooparity {
namespace {

constexpr int64_t kMostPredictions = 1000;
// 2 MiB, so that one output always fits in a message of gRPC.
constexpr int64_t kMostValues = 1 << 18;

}  // namespace

void AddPredictions(int side, const Recording& recording, wire::Judgement& judgement) {
  const Program& program = recording.program();
  const auto loss = std::ranges::find(program.operations(), CROSS_ENTROPY, &Operation::opcode);
  if (!program.has_logits() || loss == program.operations().end()) return;
  const Values labels = recording.View(loss->inputs(1)).Read(),
               logarithms = recording.View(loss->outputs(0)).Read();
  const int64_t classes = std::ssize(logarithms) / std::ssize(labels);
  for (int sample = 0; sample < std::min(std::ssize(labels), kMostPredictions); ++sample) {
    const auto row = std::span(logarithms).subspan(sample * classes, classes);
    const auto best = std::ranges::max_element(row);
    v1::Prediction& prediction = *judgement.add_predictions();
    prediction.set_side(side);
    prediction.set_sample(sample);
    prediction.set_label(static_cast<int>(std::clamp(std::fmax(labels[sample], -1), -1.0, 1e9)));
    prediction.set_predicted(static_cast<int>(best - row.begin()));
    prediction.set_probability(std::exp(*best));
  }
}

void AddOutputs(int side, const Recording& recording, wire::Judgement& judgement) {
  for (const ModelOutput& named : recording.program().outputs()) {
    const Values values = recording.View(named.tensor()).Read();
    v1::Output& output = *judgement.add_outputs();
    output.set_side(side);
    output.set_name(named.name());
    *output.mutable_shape() = named.shape();
    output.mutable_values()->Assign(values.begin(),
                                    values.begin() + std::min(std::ssize(values), kMostValues));
  }
}

}  // namespace zooparity
