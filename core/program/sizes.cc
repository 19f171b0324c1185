#include "core/program/sizes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/program/formats.h"
#include "core/program/operation_checks.h"
#include "core/program/operations.h"
#include "core/program/shape.h"

namespace zooparity {
namespace {

// By small letter; beyond the fourth axis, by minus the axis's number.
using Lengths = std::map<char, int64_t>;
// By tensor, once for each use.
using Letters = std::multimap<TensorId, std::string>;

absl::Status Malformed(absl::string_view what) {
  return absl::DataLossError(absl::StrCat("its operation is malformed: ", what));
}

bool IsPlausible(const Shape& shape) {
  constexpr double kMostElements = 1e12;
  double elements = 1;
  for (const int64_t length : shape) elements *= static_cast<double>(std::max<int64_t>(length, 0));
  return shape.size() <= kMostAxes && elements >= 1 && elements < kMostElements;
}

// Whether the operation sets only attributes that change the shapes of operations like it.
bool HasOwnAttributes(const Operation& operation) {
  const OperationInfo& info = InfoOf(operation);
  return (GroupsOf(operation) == 1 || info.fits == operation_checks::ConvolutionFits ||
          operation.opcode() == ATTENTION_BACKWARD) &&
         (!operation.attributes().has_addend() ||
          std::ranges::count(info.inputs, OperandInfo::Count::kIfHasAddend, &OperandInfo::count) >
              0);
}

bool HasWindow(const OperationInfo& info) {
  return info.fits == operation_checks::ConvolutionFits ||
         info.fits == operation_checks::PoolingFits;
}

// The letters of an operand of a window, if it has five axes.
std::string WithDepth(std::string word) {
  return word.insert(2, 1,
                     word[2] == 'h'   ? 'd'
                     : word[2] == 'r' ? 't'
                     : word[2] == 'p' ? 'o'
                                      : '1');
}

absl::Status Spell(const Program& program, const Operation& operation, Letters& letters) {
  const OperationInfo* const info = FindOperation(operation.opcode());
  if (info == nullptr) return Malformed("its opcode is unknown");
  if (!HasOwnAttributes(operation)) return Malformed("its attributes");
  const Operands operands(program, operation);
  for (const auto& [ids, listed] : {std::pair(&operation.inputs(), InputsOf(operation)),
                                    std::pair(&operation.outputs(), OutputsOf(operation))}) {
    if (listed.empty()) return Malformed("the number of operands");
    for (int i = 0; i < ids->size(); ++i) {
      const Tensor& tensor = program.tensors(ids->Get(i));
      if (!IsPlausible(ShapeOf(tensor))) return Malformed("a shape");
      if (!IsStored(tensor.type())) return Malformed("the type of a tensor");
      if (tensor.shape_size() > (HasWindow(*info) ? 5 : 4) && !info->takes_any_rank)
        return Malformed(HasWindow(*info) ? "it takes at most five axes"
                                          : "it takes at most four axes");
      const std::string word =
          info->respell == nullptr ? listed[i].axes : info->respell(operands, listed[i].axes);
      letters.emplace(ids->Get(i),
                      HasWindow(*info) && tensor.shape_size() == 5 ? WithDepth(word) : word);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Letters> LettersOf(const Program& program) {
  Letters letters;
  std::set<TensorId> computed;
  for (const Operation& operation : program.operations()) {
    const auto is_missing = [&](TensorId id) { return id < 0 || id >= program.tensors_size(); };
    if (operation.inputs().empty() || operation.outputs().empty() ||
        std::ranges::any_of(operation.inputs(), is_missing) ||
        std::ranges::any_of(operation.outputs(), is_missing))
      return Malformed("an operand is missing");
    RETURN_IF_ERROR(Spell(program, operation, letters));
    if (operation.forward() != 0) return Malformed("its forward operation is missing");
    computed.insert(operation.outputs().begin(), operation.outputs().end());
  }
  if (program.operations().empty() || !program.outputs().empty() || !program.carries().empty() ||
      program.has_logits() || program.has_loss()) {
    return Malformed("it is not one operation with its operands");
  }
  for (TensorId id = 0; id < program.tensors_size(); ++id) {
    if (!letters.contains(id) ||
        program.tensors(id).origin() != (computed.contains(id) ? ORIGIN_COMPUTED : ORIGIN_BATCH))
      return Malformed("the origin of a tensor");
  }
  return letters;
}

// Sets the lengths that follow from the window.
absl::Status Derive(const Program& program, Lengths& lengths) {
  const Slides window = Slides::Of(*program.operations().rbegin());
  if (!window.IsSound()) return Malformed("its window");
  const auto& [rows, columns, depth] = window;
  const auto length = [&](char letter) { return lengths.contains(letter) ? lengths[letter] : 1; };
  lengths['o'] = depth.OutputLength(length('d'));
  lengths['p'] = rows.OutputLength(length('h'));
  lengths['q'] = columns.OutputLength(length('w'));
  lengths['t'] = depth.size;
  lengths['r'] = rows.size;
  lengths['s'] = columns.size;
  lengths['1'] = 1;
  return absl::OkStatus();
}

bool FitsEachOperation(const Program& program) {
  return std::ranges::all_of(program.operations(), [&](const Operation& operation) {
    return InfoOf(operation).fits(Operands(program, operation));
  });
}

char LetterOf(const std::string& word, size_t axis) {
  return word[std::min(axis, word.size() - 1)];
}

char KeyOfAxis(const std::string& word, size_t axis) {
  const char letter = absl::ascii_tolower(LetterOf(word, axis));
  return axis >= word.size() && letter == 'w' ? static_cast<char>(-static_cast<int>(axis)) : letter;
}

// The length that an axis must have, given the one that it has.
int64_t Required(const Lengths& lengths, const std::string& word, size_t axis, int64_t own) {
  const char letter = LetterOf(word, axis);
  const auto known = lengths.find(KeyOfAxis(word, axis));
  const bool is_free =
      letter == '.' || known == lengths.end() || (absl::ascii_isupper(letter) && own == 1);
  return is_free ? own : known->second;
}

// Only the letters that stand for an axis of some tensor, and those of the window.
absl::StatusOr<Lengths> Measure(const Program& program, const Letters& letters) {
  Lengths lengths;
  size_t rank = 4;
  for (const auto& [id, word] : letters) {
    const Shape shape = ShapeOf(program.tensors(id));
    rank = std::max(rank, shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!absl::ascii_isupper(LetterOf(word, axis)))
        lengths.emplace(KeyOfAxis(word, axis), shape[axis]);
    }
  }
  RETURN_IF_ERROR(Derive(program, lengths));
  for (const auto& [id, word] : letters) {
    Shape shape = ShapeOf(program.tensors(id));
    shape.resize(rank, 1);
    for (size_t axis = 0; axis < rank; ++axis) {
      if (Required(lengths, word, axis, shape[axis]) != shape[axis])
        return Malformed("its shapes do not fit together");
    }
  }
  if (!FitsEachOperation(program)) return Malformed("its attributes");
  return lengths;
}

absl::StatusOr<Program> Reshaped(const Letters& letters, Lengths lengths, Program excerpt) {
  RETURN_IF_ERROR(Derive(excerpt, lengths));
  if (lengths['o'] == 0 || lengths['p'] == 0 || lengths['q'] == 0) {
    return absl::InvalidArgumentError("the cut is smaller than the operation's window");
  }
  for (const auto& [id, word] : letters) {
    Tensor& tensor = *excerpt.mutable_tensors(id);
    for (int axis = 0; axis < tensor.shape_size(); ++axis) {
      tensor.set_shape(axis, Required(lengths, word, axis, tensor.shape(axis)));
    }
  }
  if (!FitsEachOperation(excerpt))
    return absl::InvalidArgumentError("the operation cannot be cut so");
  const Operation& first = excerpt.operations(0);
  if ((first.opcode() == BATCH_NORM_TRAINING || first.opcode() == BATCH_NORM_RELU_TRAINING) &&
      ElementCount(ShapeOf(excerpt.tensors(first.inputs(0)))) == lengths['c']) {
    return absl::InvalidArgumentError("the cut leaves batch norm a single value for each channel");
  }
  return excerpt;
}

}  // namespace

absl::StatusOr<v1::Sizes> SizesOf(const Program& excerpt) {
  ASSIGN_OR_RETURN(const Letters letters, LettersOf(excerpt));
  ASSIGN_OR_RETURN(Lengths lengths, Measure(excerpt, letters));
  v1::Sizes sizes;
  sizes.set_batch(lengths['n']);
  sizes.set_channels(lengths['c']);
  sizes.set_output_channels(lengths['k']);
  sizes.set_height(lengths['h']);
  sizes.set_width(lengths['w']);
  sizes.set_depth(lengths['d']);
  return sizes;
}

absl::StatusOr<Program> CutTo(const v1::Sizes& sizes, Program excerpt) {
  ASSIGN_OR_RETURN(const Letters letters, LettersOf(excerpt));
  ASSIGN_OR_RETURN(Lengths lengths, Measure(excerpt, letters));
  const Lengths wanted = {{'n', sizes.batch()},           {'c', sizes.channels()},
                          {'k', sizes.output_channels()}, {'h', sizes.height()},
                          {'w', sizes.width()},           {'d', sizes.depth()}};
  for (const auto& [letter, length] : wanted) {
    if (length == 0) continue;
    if (length < 0 || length > lengths[letter]) {
      return absl::InvalidArgumentError("a cut cannot be larger than what was recorded");
    }
    lengths[letter] = length;
  }
  return Reshaped(letters, lengths, std::move(excerpt));
}

absl::StatusOr<Program> WithWindow(const Slides& window, Program excerpt) {
  ASSIGN_OR_RETURN(const Letters letters, LettersOf(excerpt));
  ASSIGN_OR_RETURN(const Lengths lengths, Measure(excerpt, letters));
  for (Operation& operation : *excerpt.mutable_operations())
    *operation.mutable_attributes()->mutable_window() = window.ToWindow();
  return Reshaped(letters, lengths, std::move(excerpt));
}

}  // namespace zooparity
