#ifndef ZOOPARITY_MODELS_FORMATS_LOWERING_LOWERING_H_
#define ZOOPARITY_MODELS_FORMATS_LOWERING_LOWERING_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "models/formats/lowering/changes.h"
#include "models/formats/lowering/resizing.h"
#include "models/formats/tensors/array.h"
#include "models/formats/tensors/weights.h"
#include "models/graph/graph_builder.h"

namespace zooparity {

// What a file says of a stored tensor.
struct Declaration {
  enum class Role { kUnknown, kParameter, kBuffer };

  Role role = Role::kUnknown;
  // Layers that share it are surely tied. Otherwise an exporter may have merged equal tensors.
  bool is_never_merged = false;
  // As in Parameter.
  double rate_factor = 1;
  double decay_factor = 1;
};

// A tensor of a model's file, on its way into a graph. It is computed by a node, or is a constant,
// or is a weight that the file gives no values for.
struct Value {
  // How it comes from its weight. Training it is the same as training the weight, unless it is
  // computed. A reshaping keeps the form.
  enum class Form { kStored, kTransposed, kReordered, kComputed };

  static Value Of(const Array& array) { return {.shape = array.shape, .constant = array}; }

  int rank() const { return static_cast<int>(shape.size()); }
  bool integral() const { return constant ? constant->integral() : is_integral; }
  // Of a constant, under `shape`.
  Array array() const { return {shape, constant->floats, constant->integers}; }

  // The file's, with up to 8 axes. The node or the constant has the same elements, under any shape.
  Shape shape;
  std::optional<NodeId> node;
  std::optional<Array> constant;
  // The name of the weight that it is, or comes from.
  std::string weight;
  Declaration::Role role = Declaration::Role::kUnknown;
  Form form = Form::kStored;
  // As in Parameter.
  int64_t transposed_rows = 0;
  // The file computes it as integers or truth values. Its node holds those as floats.
  bool is_integral = false;
};

// Counts a negative axis from the end, and refuses one that is out of range.
absl::StatusOr<int> AxisOf(int64_t axis, int rank);

// Whether it has minus infinity or the lowest float in it.
bool IsMask(const Array& array);

// Turns the operators that formats have in common into the nodes of a graph, which know fewer
// variants, and have four axes at most but round a 3-D window. An operator on constants alone is
// worked out at once. Each use of a weight gets a parameter of its own, and Finish ties them.
class Lowering {
 public:
  using Result = absl::StatusOr<Value>;

  enum class Arithmetic { kAdd, kSubtract, kMultiply, kDivide };
  enum class Pooling { kMax, kAverage, kAverageInside };
  enum class Reduction { kMean, kSum, kMax };

  struct Normalization {
    Value gamma, beta, mean, variance;
    double epsilon;
    // The weight of the old value.
    double momentum;
  };

  // `allowance` and `weights`, which may be null, must outlive it.
  Lowering(Allowance& allowance, Weights* weights)
      : allowance_(allowance), parameters_(allowance), weights_(weights) {}

  // The nodes that follow take this name. Helpers add to it, as in "pool/pad".
  void BeginLayer(const std::string& name);

  // The first must come before any operator. `given` may be null.
  Result Input(const Shape& shape, const Array* given, bool is_integral = false);

  // The same values. If they are a weight's, what is computed from them is not folded.
  Result Unfolded(const Value& value);

  // Weights; in weights.cc.

  // Before the weight's first use.
  void Declare(const std::string& name, const Declaration& declaration);
  // Call it where a value is read as it is now. If its weight is trained elsewhere, a note says so.
  void Freeze(const Value& value) { frozen_.insert(value.weight); }
  // With the values of the file of weights, if that has them; otherwise with its `own`, if any.
  Result Weight(const std::string& name, const Shape& shape, const std::optional<Array>& own);

  // Layers; in layers.cc and norms.cc. They take one to three spatial axes, and a Slide for each.

  Result Convolve(const Value& x, const Value& weight, const std::optional<Value>& bias,
                  const std::vector<Slide>& window, int64_t groups);
  // `window` is that of the convolution whose gradient this is, and `output` the size of its input.
  Result ConvolveTransposed(const Value& x, const Value& weight, const std::optional<Value>& bias,
                            const std::vector<Slide>& window, int64_t groups, const Shape& output);
  // Rows of a table, by indices that the model computes.
  Result Embed(const Value& weight, const Value& indices);
  // Along the last axis of x. The weight is outputs x inputs.
  Result Dense(const Value& x, const Value& weight, const std::optional<Value>& bias);
  // As NumPy's matmul.
  Result MatrixProduct(const Value& a, const Value& b);
  Result BatchNorm(const Value& x, const Normalization& normalization);
  // It uses the stored statistics in training too, and they do not move.
  Result FrozenBatchNorm(const Value& x, Normalization normalization);
  // Over the axes from `axis` on. Without a scale or a shift it is 1 or 0.
  Result LayerNorm(const Value& x, int64_t axis, const std::optional<Value>& gamma,
                   const std::optional<Value>& beta, double epsilon);
  Result RmsNorm(const Value& x, int64_t axis, const std::optional<Value>& gamma, double epsilon);
  // The scale and the shift have one value for each channel.
  Result GroupNorm(const Value& x, int64_t groups, const Value& gamma, const Value& beta,
                   double epsilon);
  Result Pool(Pooling kind, const Value& x, const std::vector<Slide>& window);
  Result GlobalPool(Pooling kind, const Value& x);
  Result Normalize(const Value& x, const GraphBuilder::LrnOptions& options);
  Result Softmax(const Value& x, int64_t axis, bool logarithm);

  // Element by element; in elementwise.cc.

  // Any operation that works element by element on one input.
  Result Apply(Opcode opcode, const Value& x, const Attributes& attributes = {});
  Result Relu(const Value& x) { return Apply(RELU, x); }
  Result Activate(const Value& x, Activation::Function function, double alpha = 0, double beta = 0);
  Result ParametricRelu(const Value& x, const Value& slope);
  Result Dropout(const Value& x, double share);
  Result Scale(const Value& x, double factor);
  // As Attributes.formula, with broadcasting. `family` is the `op` of a report.
  Result Compute(const std::string& formula, const std::vector<Value>& operands,
                 const std::string& family);
  // A mask's lowest floats and minus infinities become numbers that bf16 holds.
  Result Tamed(const Value& value);
  // With broadcasting.
  Result Combine(Arithmetic arithmetic, const Value& a, const Value& b);
  Result Sum(const std::vector<Value>& terms);
  // Of constants alone, with broadcasting.
  Result Fold(const std::vector<Value>& operands, bool integral,
              const std::function<double(std::span<const double>)>& compute);

  // Movements; in movements.cc.

  // One length may be -1.
  Result Reshape(const Value& x, Shape shape);
  Result Transpose(const Value& x, const std::vector<int64_t>& order);
  // As std::rotate: the axes from `middle` up to `end` go in front of the axis `first`.
  Result RotateAxes(const Value& x, int64_t first, int64_t middle, int64_t end);
  Result Concat(const std::vector<Value>& parts, int64_t axis);
  Result Expand(const Value& x, const Shape& shape);
  // As Python's slices.
  Result Slice(const Value& x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  Result Pick(const Value& x, int axis, const Picks& picks, const std::string& family);
  // `amounts` has those before each axis, then those after.
  Result Pad(const Value& x, const std::vector<int64_t>& amounts, Border border, double fill);
  // One map for each axis.
  Result Resample(const Value& x, const std::vector<AxisMap>& maps, const std::string& family);
  Result Resize(const Value& x, const std::vector<std::optional<Resizing>>& axes);
  // No axes means all of them.
  Result Reduce(Reduction kind, const Value& x, const std::vector<int64_t>& axes, bool keep_axes);
  // No axes means all that have length 1.
  Result Squeeze(const Value& x, const std::vector<int64_t>& axes);

  // Call it before making a map, or a list of this many numbers.
  absl::Status AllowTaps(int64_t count);
  Allowance& allowance() { return allowance_; }
  // They are complete after Finish.
  Changes& changes() { return changes_; }

  absl::StatusOr<Graph> Finish(const std::vector<std::pair<std::string, Value>>& outputs);

 private:
  // While one lives, the nodes that are made are helpers of the layer, and take its suffix.
  class Helping {
   public:
    Helping(Lowering& lowering, const std::string& suffix)
        : lowering_(lowering),
          before_(std::exchange(lowering.layer_, lowering.layer_ + "/" + suffix)) {}
    ~Helping() { lowering_.layer_ = before_; }

   private:
    Lowering& lowering_;
    std::string before_;
  };

  // A parameter that was made from a weight.
  struct Use {
    NodeId node;
    size_t index;
    Value::Form form;
    int64_t transposed_rows;
  };

  // A name that is still free.
  std::string Name();
  // Refuses what the builder has refused, and a result that is empty or too large.
  Result Made(NodeId node, const Shape& shape);
  // A node of that shape, which has one to five axes. A constant becomes a parameter.
  absl::StatusOr<NodeId> NodeOf(const Value& value, const Shape& shape, bool may_learn = true);
  absl::StatusOr<NodeId> NodeOf(const Value& value);
  absl::Status Bind(const Value& value, NodeId node, size_t index);
  absl::Status BindAll(NodeId node, const std::vector<Value>& values);
  void Hold(const Value& value);
  void Tie(const std::string& weight, const std::vector<Use>& uses);
  void SettleWeights();
  Parameter& ParameterOf(const Use& use) { return graph_->node(use.node).parameters[use.index]; }
  bool HasWeightsBehind(const Value& value);
  Result CombineNodes(bool multiply, const Value& a, const Value& b);
  // Of four axes, or of five for a volume.
  absl::StatusOr<NodeId> ImagesOf(const Value& x, bool keeps_depth = false);
  Result FoldReduction(Reduction kind, const Value& x, const std::vector<bool>& reduced);
  Result ReduceKeepingAxes(Reduction kind, const Value& x, const std::vector<bool>& reduced);

  Allowance& allowance_;
  // Each use of a weight, and each seeded one, takes memory when the run starts.
  Allowance parameters_;
  Weights* weights_;
  std::optional<GraphBuilder> graph_;
  std::string layer_;
  std::map<std::string, int> uses_of_name_;
  // By node, as far as it was asked for.
  std::vector<bool> has_weights_behind_;
  // By weight. `uses_` has an entry for each that the model reads.
  std::map<std::string, Declaration> declarations_;
  std::map<std::string, std::vector<Use>> uses_;
  std::set<std::string> frozen_;
  Changes changes_;
};

// The shape of a node that holds a tensor of this shape.
Shape NodeShape(Shape shape);

// For a computed tensor, which is not allocated here. A run checks its memory as a whole.
absl::Status CheckComputedShape(const Shape& shape);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_LOWERING_LOWERING_H_
