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
#include "core/program/shape.h"
#include "core/program/signature.h"

namespace zooparity {
namespace {

using Lengths = std::map<char, int64_t>;
// By tensor, once for each use.
using Letters = std::multimap<TensorId, std::string>;

absl::Status Malformed(absl::string_view what) {
  return absl::DataLossError(absl::StrCat("its operation is malformed: ", what));
}

absl::Status Spell(const google::protobuf::RepeatedField<int>& ids, std::vector<std::string> words,
                   const std::string& optional, bool variadic, Letters& letters) {
  if (!optional.empty() && ids.size() > std::ssize(words)) words.push_back(optional);
  if (variadic && !ids.empty()) words.assign(ids.size(), std::string(words.front()));
  if (words.empty() || ids.size() != std::ssize(words)) return Malformed("the number of operands");
  for (int i = 0; i < ids.size(); ++i) letters.emplace(ids[i], words[i]);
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
    const Signature signature = SignatureOf(program, operation);
    RETURN_IF_ERROR(Spell(operation.inputs(), signature.inputs, signature.optional_input,
                          signature.variadic, letters));
    RETURN_IF_ERROR(Spell(operation.outputs(), signature.outputs, signature.optional_output,
                          /*variadic=*/false, letters));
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
  const auto [rows, columns] = Slides::Of(*program.operations().rbegin());
  if (!rows.IsSound() || !columns.IsSound()) return Malformed("its window");
  const auto length = [&](char letter) { return lengths.contains(letter) ? lengths[letter] : 1; };
  lengths['p'] = rows.OutputLength(length('h'));
  lengths['q'] = columns.OutputLength(length('w'));
  lengths['r'] = rows.size;
  lengths['s'] = columns.size;
  lengths['1'] = 1;
  return absl::OkStatus();
}

bool FitsEachOperation(const Program& program) {
  return std::ranges::all_of(program.operations(),
                             std::bind_front(HasConsistentAttributes, std::cref(program)));
}

// The length that an axis must have, given the one that it has.
int64_t Required(const Lengths& lengths, char letter, int64_t own) {
  const auto known = lengths.find(absl::ascii_tolower(letter));
  const bool is_free =
      letter == '.' || known == lengths.end() || (absl::ascii_isupper(letter) && own == 1);
  return is_free ? own : known->second;
}

bool IsPlausible(const Shape& shape) {
  constexpr double kMostElements = 1e12;
  double elements = 1;
  for (const int64_t length : shape) elements *= static_cast<double>(length);
  return !shape.empty() && shape.size() <= 4 && std::ranges::min(shape) > 0 &&
         elements < kMostElements;
}

// Only the letters that stand for an axis of some tensor, and those of the window.
absl::StatusOr<Lengths> Measure(const Program& program, const Letters& letters) {
  Lengths lengths;
  for (const auto& [id, word] : letters) {
    const Shape shape = ShapeOf(program.tensors(id));
    if (!IsPlausible(shape)) return Malformed("a shape");
    for (size_t axis = 0; axis < shape.size(); ++axis) lengths.emplace(word[axis], shape[axis]);
  }
  RETURN_IF_ERROR(Derive(program, lengths));
  for (const auto& [id, word] : letters) {
    Shape shape = ShapeOf(program.tensors(id));
    shape.resize(word.size(), 1);
    for (size_t axis = 0; axis < word.size(); ++axis) {
      if (Required(lengths, word[axis], shape[axis]) != shape[axis])
        return Malformed("its shapes do not fit together");
    }
  }
  if (!FitsEachOperation(program)) return Malformed("its attributes");
  return lengths;
}

absl::StatusOr<Program> Reshaped(const Letters& letters, Lengths lengths, Program excerpt) {
  RETURN_IF_ERROR(Derive(excerpt, lengths));
  if (lengths['p'] == 0 || lengths['q'] == 0) {
    return absl::InvalidArgumentError("the cut is smaller than the operation's window");
  }
  for (const auto& [id, word] : letters) {
    Tensor& tensor = *excerpt.mutable_tensors(id);
    for (int axis = 0; axis < tensor.shape_size(); ++axis) {
      tensor.set_shape(axis, Required(lengths, word[axis], tensor.shape(axis)));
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
  return sizes;
}

absl::StatusOr<Program> CutTo(const v1::Sizes& sizes, Program excerpt) {
  ASSIGN_OR_RETURN(const Letters letters, LettersOf(excerpt));
  ASSIGN_OR_RETURN(Lengths lengths, Measure(excerpt, letters));
  const Lengths wanted = {{'n', sizes.batch()},
                          {'c', sizes.channels()},
                          {'k', sizes.output_channels()},
                          {'h', sizes.height()},
                          {'w', sizes.width()}};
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
