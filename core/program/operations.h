#ifndef ZOOPARITY_CORE_PROGRAM_OPERATIONS_H_
#define ZOOPARITY_CORE_PROGRAM_OPERATIONS_H_

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/program/program.h"
#include "core/program/shape.h"

// The table of operations. Code that needs a fact about an opcode asks its row.

namespace zooparity {

// What an operand is to its operation. kDx is the gradient of kX, and so on.
enum class Role {
  kX,
  kY,
  kDx,
  kDy,
  kWeight,
  kBias,
  kDweight,
  kDbias,
  kAddend,
  kGamma,
  kBeta,
  kDgamma,
  kDbeta,
  kMean,
  kVariance,
  kInverseDeviation,
  kLabels,
  // Whole numbers, in a floating-point type.
  kIndices,
  kLoss,
  kQuery,
  kKey,
  kValue,
  kMask,
  kDropout,
  kLogSum,
  kDquery,
  kDkey,
  kDvalue,
  // One that only its place tells, such as the second factor of a product.
  kOther,
};

struct OperandInfo {
  enum class Count { kOne, kOptional, kOneOrMore, kIfHasAddend };

  Role role;
  // One letter for each of four axes. Axes with the same letter have the same length.
  //   n     batch               c, k  input and output channels
  //   h, w  the input's size    r, s  the window's size          p, q  the output's size
  //   1     length 1            .     any length, which shrinking leaves alone
  // A capital stands for the length of its small letter, or 1. A tensor with fewer axes has length
  // 1 along the rest. Where an operation takes any rank, further axes behave like the fourth.
  // A 3-D window's operands gain a depth after their channels: d, t or o, for h, r or p.
  const char* axes;
  Count count = Count::kOne;
};

// The type that an operation runs in, on a side with mixed precision.
enum class PrecisionClass { kNarrow, kWide, kAsItsInputs };

class Operands;

struct OperationInfo {
  Opcode opcode;
  std::vector<OperandInfo> inputs;
  std::vector<OperandInfo> outputs;
  // Checks what the letters cannot say. The operands already fit those.
  bool (*fits)(const Operands&);
  // Multiplications and additions of a product; for anything else, one for each element.
  double (*cost)(const Operands&);
  PrecisionClass precision_class;
  bool takes_any_rank = false;
  // If set, it changes an operand's letters where the attributes decide them.
  std::string (*respell)(const Operands&, std::string axes) = nullptr;
};

std::span<const OperationInfo> AllOperations();
// Null for a number that is no opcode, as a file may have.
const OperationInfo* FindOperation(Opcode opcode);
// The opcode must have a row.
const OperationInfo& InfoOf(const Operation& operation);

// The row's entry for each input, or output, that the operation has. Empty if their number is
// wrong.
std::vector<OperandInfo> InputsOf(const Operation& operation);
std::vector<OperandInfo> OutputsOf(const Operation& operation);

// The place of the first input, or output, that has a role.
std::optional<int> FindInput(const Operation& operation, Role role);
std::optional<int> FindOutput(const Operation& operation, Role role);

// Whether any operation of the program reads the tensor in that role.
bool IsReadAs(Role role, const Program& program, TensorId id);

inline bool HasBias(const Operation& operation) {
  return FindInput(operation, Role::kBias).has_value();
}

// The scale, shift and statistics of a normalisation or of attention's softmax, and their
// gradients. They stay wide under mixed precision.
bool IsOfNormalization(Role role);

double CostOf(const Program& program, const Operation& operation);

// The shapes of an operation's operands. It must not outlive the operation.
class Operands {
 public:
  Operands(const Program& program, const Operation& operation);

  // Of the first operand that has the role, or these letters in the table. Null if there is none.
  const Shape* Find(Role role) const;
  const Shape* Find(std::string_view axes) const;

  const Operation& operation;
  const Attributes& attributes;
  std::vector<Shape> in;
  std::vector<Shape> out;

 private:
  template <typename Matches>
  const Shape* FindIf(const Matches& matches) const;
};

}  // namespace zooparity

#endif  // ZOOPARITY_CORE_PROGRAM_OPERATIONS_H_
