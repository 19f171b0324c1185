#ifndef ZOOPARITY_MODELS_GRAPH_OPTIMIZER_H_
#define ZOOPARITY_MODELS_GRAPH_OPTIMIZER_H_

#include <map>
#include <string>

#include "core/program/program_writer.h"
#include "models/graph/compile.h"

namespace zooparity {

// Writes the updates of a step's parameters. All of an optimiser's state starts as zeros.
class OptimizerWriter {
 public:
  // `writer` must outlive it.
  OptimizerWriter(ProgramWriter& writer, const StepOptions& options)
      : writer_(writer), options_(options) {}

  void Update(const std::string& layer, const Parameter& parameter, TensorId weight,
              TensorId gradient);

 private:
  // The factors that undo the bias of Adam's two averages in this step.
  struct Corrections {
    TensorId first, second;
  };

  void WriteSgd(const std::string& layer, const Parameter& parameter, TensorId weight,
                TensorId gradient);
  void WriteAdam(const std::string& layer, const Parameter& parameter, TensorId weight,
                 TensorId gradient);
  TensorId WriteCorrection(const std::string& name, double beta, size_t rank);
  TensorId NewState(const std::string& layer, const std::string& name, const Shape& shape);

  ProgramWriter& writer_;
  const StepOptions options_;
  // By rank, since a factor has as many axes as the tensor that it multiplies.
  std::map<size_t, Corrections> corrections_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_GRAPH_OPTIMIZER_H_
