#ifndef ZOOPARITY_MODELS_FORMATS_MXNET_OPERATORS_H_
#define ZOOPARITY_MODELS_FORMATS_MXNET_OPERATORS_H_

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/formats/lowering.h"

namespace zooparity {

// A node of a symbol file.
struct MxnetNode {
  bool is_variable() const { return op == "null"; }

  // An attribute that does not read as its type is remembered in `problem`, and gives `otherwise`.
  std::string Text(const std::string& key, const std::string& otherwise) const;
  bool Flag(const std::string& key, bool otherwise) const;
  double Float(const std::string& key, double otherwise) const;
  int64_t Int(const std::string& key, int64_t otherwise) const;
  // "(3, 3)" or "[3,3]". An empty tuple gives `otherwise` too.
  std::vector<int64_t> Ints(const std::string& key, std::vector<int64_t> otherwise = {}) const;

  std::string op;
  std::string name;
  std::map<std::string, std::string> attributes;
  // Indices of nodes before it.
  std::vector<int64_t> inputs;
  // It reads an output of a node other than the first.
  bool reads_side_output = false;
  mutable absl::Status problem;
};

// One node, as it is being lowered.
class MxnetCall {
 public:
  virtual ~MxnetCall() = default;

  virtual const MxnetNode& node() const = 0;
  virtual Lowering& to() const = 0;
  virtual Lowering::Result Data(size_t index) const = 0;
  // A symbol does not store the shapes of its weights. The oldest leave some of a node's variables
  // out, whose name is then the node's and `suffix`.
  virtual Lowering::Result Weight(size_t index, const Shape& shape,
                                  const std::string& suffix = "") const = 0;
};

struct MxnetOperator {
  std::function<Lowering::Result(const MxnetCall&, const Value& x)> lower;
  // Words that follow its name, for attributes that are not supported; or none.
  std::function<std::string(const MxnetNode&)> objection;
};

// Null for one that is not supported.
const MxnetOperator* FindMxnetOperator(const std::string& op);

// Its second input is the label, which a run has of its own.
bool IsMxnetLossLayer(const std::string& op);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_MXNET_OPERATORS_H_
