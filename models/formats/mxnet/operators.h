#ifndef ZOOPARITY_MODELS_FORMATS_MXNET_OPERATORS_H_
#define ZOOPARITY_MODELS_FORMATS_MXNET_OPERATORS_H_

#include <functional>
#include <string>

#include "models/formats/lowering/lowering.h"
#include "models/formats/mxnet/node.h"

namespace zooparity {

// One node, as it is being lowered.
class MxnetCall {
 public:
  virtual ~MxnetCall() = default;

  virtual const MxnetNode& node() const = 0;
  virtual Lowering& to() = 0;
  virtual bool is_training() const = 0;
  virtual Lowering::Result Data(size_t index) = 0;
  // A symbol does not store the shapes of its weights. The oldest leave some of a node's variables
  // out, whose name is then the node's and `suffix`.
  virtual Lowering::Result Weight(size_t index, const Shape& shape,
                                  const std::string& suffix = "") = 0;
};

struct MxnetOperator {
  std::function<Lowering::Result(MxnetCall&, const Value& x)> lower;
  // Words that follow its name, for attributes that are not supported; or none.
  std::function<std::string(const MxnetNode&)> objection;
};

// Null for one that is not supported.
const MxnetOperator* FindMxnetOperator(const std::string& op);

// Its second input is the label, which a run has of its own.
bool IsMxnetLossLayer(const std::string& op);

// From its name or its number. Empty for fp32, and for integers.
std::optional<DataType> MxnetFloatType(const std::string& dtype);

}  // namespace zooparity

#endif  // ZOOPARITY_MODELS_FORMATS_MXNET_OPERATORS_H_
