#ifndef ZOOPARITY_CORE_PROGRAM_PROGRAM_WRITER_H_
#define ZOOPARITY_CORE_PROGRAM_PROGRAM_WRITER_H_

#include <optional>
#include <string>
#include <vector>

#include "core/program/program.h"
#include "core/program/shape.h"

namespace zooparity {

// Appends tensors and operations to a program.
class ProgramWriter {
 public:
  struct Output {
    v1::Phase phase;
    std::string name;
    Shape shape;
  };

  // What the operations written for one layer have in common.
  struct Site {
    std::string layer;
    std::string family;
    Attributes attributes;
    std::optional<int> forward;
    std::vector<std::string> fused_layers;
  };

  struct Term {
    double coefficient;
    TensorId tensor;
  };

  // `type` is that of every tensor but the labels.
  explicit ProgramWriter(DataType type);

  TensorId Given(const TensorKey& key, const Shape& shape, Origin origin);
  TensorId GivenLabels(int64_t batch);

  // Returns the new tensors, one for each of `outputs`.
  std::vector<TensorId> Write(const Site& site, Opcode opcode, const std::vector<TensorId>& inputs,
                              const std::vector<Output>& outputs);

  // Leaves out the terms whose coefficient is zero, but for the first, which gives the layout.
  TensorId WeightedSum(const Site& site, v1::Phase phase, const std::string& name,
                       const std::vector<Term>& terms);

  // Writes the next value of the state in the first term, and carries it to the next step.
  TensorId Update(const Site& site, const std::vector<Term>& terms);

  // The same, for any operation whose first input is the state.
  TensorId Update(const Site& site, Opcode opcode, const std::vector<TensorId>& inputs);

  Shape shape(TensorId tensor) const { return ShapeOf(program_.tensors(tensor)); }
  Program& program() { return program_; }

 private:
  DataType type_;
  Program program_;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_PROGRAM_WRITER_H_
