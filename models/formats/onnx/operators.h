#ifndef ZOOPARITY_MODELS_FORMATS_ONNX_OPERATORS_H_
#define ZOOPARITY_MODELS_FORMATS_ONNX_OPERATORS_H_

#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/formats/lowering/lowering.h"
#include "models/formats/onnx/tensors.h"
#include "onnx.pb.h"

namespace zooparity {

// A node's attributes.
class OnnxAttributes {
 public:
  explicit OnnxAttributes(const onnx::NodeProto& node) : node_(node) {}

  const onnx::NodeProto& node() const { return node_; }

  // Null if it is absent.
  const onnx::AttributeProto* Find(const std::string& name) const;
  int64_t Int(const std::string& name, int64_t otherwise) const;
  double Float(const std::string& name, double otherwise) const;
  std::string Text(const std::string& name, const std::string& otherwise) const;
  std::vector<int64_t> Ints(const std::string& name, std::vector<int64_t> otherwise = {}) const;

 private:
  const onnx::NodeProto& node_;
};

// What a node took and gave at the batch size of its file.
struct BakedCall {
  Shape input;
  // Its second input, if that holds a few integers.
  std::vector<int64_t> setting;
  Shape output;
};

// One node, as it is being lowered.
struct OnnxCall : OnnxAttributes {
  // It exists if it is among the operator's `required` ones.
  const Value& operator[](size_t index) const { return *inputs[index]; }
  std::optional<Value> Optional(size_t index) const {
    return index < inputs.size() ? inputs[index] : std::nullopt;
  }
  // Those that are there.
  std::vector<Value> All() const;

  // Many settings moved from an attribute to an input in some opset. This reads either, and is
  // empty if there is neither.
  absl::StatusOr<std::vector<double>> Numbers(size_t input, const std::string& attribute) const;
  absl::StatusOr<std::vector<int64_t>> Integers(size_t input, const std::string& attribute) const;
  absl::StatusOr<double> Number(size_t input, const std::string& attribute, double otherwise) const;

  Lowering& to;
  OnnxTensors& tensors;
  int64_t opset;
  // That of the file, or 0 if it is open; and that of the run.
  std::pair<int64_t, int64_t> batches;
  // Null unless those two differ.
  const BakedCall* baked;
  std::vector<std::optional<Value>> inputs;
  // Which of the node's outputs is wanted.
  int output = 0;
};

struct OnnxOperator {
  static constexpr int kAll = std::numeric_limits<int>::max();

  std::function<Lowering::Result(const OnnxCall&)> lower;
  // How many inputs it must have.
  int required = 1;
  // How many of its first inputs may be computed from the model's input. The others are weights or
  // settings. With 0 it is for the arithmetic of shapes alone.
  int computed = 1;
  // Words that follow its name, for attributes that are not supported; or none.
  std::function<std::string(const OnnxAttributes&)> objection;
  // It sets Value::is_integral. The result of any other is of the kind of its first input.
  bool sets_kind = false;
};

using OnnxOperators = std::map<std::string, OnnxOperator>;

// Null for one that is not supported.
const OnnxOperator* FindOnnxOperator(const onnx::NodeProto& node);

void AddOnnxLayers(OnnxOperators& operators);
void AddOnnxArithmetic(OnnxOperators& operators);
void AddOnnxAttention(OnnxOperators& operators);
void AddOnnxEinsum(OnnxOperators& operators);
void AddOnnxFormulas(OnnxOperators& operators);
void AddOnnxIndexing(OnnxOperators& operators);
void AddOnnxMovements(OnnxOperators& operators);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_ONNX_OPERATORS_H_
