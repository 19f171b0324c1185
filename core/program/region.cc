#include "core/program/region.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/base/refusal.h"
#include "core/program/formats.h"

namespace zooparity {
namespace {

using Kind = RegionWord::Kind;

// Whether `part` is `whole` but for axes of length 1. One element fits any shape.
bool Broadcasts(const Shape& part, const Shape& whole) {
  return ElementCount(part) == 1 || std::ranges::equal(part, whole, [](int64_t own, int64_t other) {
           return own == 1 || own == other;
         });
}

// Whether the node's offset and strides, over `shape`, stay within so many elements.
bool StaysWithin(const Region::Node& node, const Shape& shape, int64_t elements) {
  if (node.strides_size() != std::ssize(shape)) return false;
  auto first = static_cast<double>(node.offset()), last = first;
  for (int axis = 0; axis < node.strides_size(); ++axis) {
    const double span =
        static_cast<double>(node.strides(axis)) * static_cast<double>(shape[axis] - 1);
    (span < 0 ? first : last) += span;
  }
  return first >= 0 && last < static_cast<double>(elements);
}

// The axes that are reduced come last.
bool Reduces(const Shape& whole, const Shape& kept) {
  const auto first = std::ranges::mismatch(kept, whole).in1;
  return kept.size() == whole.size() &&
         std::all_of(first, kept.end(), [](int64_t length) { return length == 1; });
}

bool FitsItsOperands(const Region::Node& node, Kind kind, const std::vector<Shape>& operands) {
  const Shape shape = ShapeOf(node);
  switch (kind) {
    case Kind::kView:
      return StaysWithin(node, shape, ElementCount(operands[0]));
    case Kind::kPlace:
      return Broadcasts(operands[0], shape) && StaysWithin(node, operands[1], ElementCount(shape));
    case Kind::kTake:
      return operands[1] == shape;
    case Kind::kPut:
    case Kind::kAddAt:
      return Broadcasts(operands[0], shape) && operands[1] == operands[2];
    case Kind::kSum:
    case Kind::kLargest:
      return Reduces(operands[0], shape);
    default:
      return std::ranges::all_of(operands,
                                 [&](const Shape& each) { return Broadcasts(each, shape); });
  }
}

absl::Status CheckNode(const Program& program, const Operation& operation, int index,
                       double most_elements) {
  const Region& region = operation.attributes().region();
  const Region::Node& node = region.nodes(index);
  const std::optional<RegionWord> word = FindRegionWord(node.word());
  if (!word || word->arity != node.operands_size() || !IsStored(node.type()))
    return Refusal("has an unknown word, no type, or the wrong number of operands");
  double elements = 1;
  for (const int64_t length : node.shape())
    elements *= length < 1 ? NAN : static_cast<double>(length);
  if (node.shape().size() > int{kMostAxes} || std::isnan(elements))
    return Refusal("has too many axes, or an empty one");
  if (elements > most_elements) return Refusal("is too large to audit in this machine's memory");

  std::vector<Shape> operands;
  for (const int operand : node.operands()) {
    if (operand < 0 || operand >= index) return Refusal("reads a node that is not before it");
    operands.push_back(ShapeOf(region.nodes(operand)));
  }
  if (!FitsItsOperands(node, word->kind, operands)) return Refusal("does not fit its operands");
  if (word->kind != Kind::kInput) return absl::OkStatus();
  const bool exists = node.number() >= 0 && node.number() < operation.inputs_size();
  if (!exists ||
      ElementCount(ShapeOf(node)) !=
          ElementCount(ShapeOf(program.tensors(operation.inputs(static_cast<int>(node.number()))))))
    return Refusal("names no input of its size");
  return absl::OkStatus();
}

}  // namespace

std::optional<RegionWord> FindRegionWord(absl::string_view text) {
  using enum Kind;
  static const auto* const words = new std::map<absl::string_view, RegionWord>{
      {"input", {kInput}},        {"number", {kNumber}},     {"tanh", {kTanh, 1}},
      {"sigmoid", {kSigmoid, 1}}, {"log1p", {kLog1p, 1}},    {"expm1", {kExpm1, 1}},
      {"floor", {kFloor, 1}},     {"isnan", {kIsNan, 1}},    {"round", {kRound, 1}},
      {"either", {kEither, 2}},   {"view", {kView, 1}},      {"place", {kPlace, 2}},
      {"take", {kTake, 2}},       {"put", {kPut, 3}},        {"add_at", {kAddAt, 3}},
      {"sum", {kSum, 1}},         {"largest", {kLargest, 1}}};
  if (words->contains(text)) return words->at(text);
  const std::optional<Word> word = FindFunction(text);
  return word ? std::optional(RegionWord{kOfFormula, word->arity, word->kind}) : std::nullopt;
}

absl::Status CheckRegion(const Program& program, const Operation& operation, double most_elements) {
  const Region& region = operation.attributes().region();
  for (int index = 0; index < region.nodes_size(); ++index) {
    if (const absl::Status node = CheckNode(program, operation, index, most_elements); !node.ok())
      return Refusal("node ", index, " of its region ", node.message());
  }
  const bool has_results =
      std::ranges::equal(region.results(), operation.outputs(), [&](int node, TensorId output) {
        return node >= 0 && node < region.nodes_size() &&
               ElementCount(ShapeOf(region.nodes(node))) ==
                   ElementCount(ShapeOf(program.tensors(output)));
      });
  return has_results ? absl::OkStatus()
                     : Refusal("its region needs a node of the size of each output");
}

std::vector<int> LastReaders(const Region& region) {
  std::vector<int> readers(region.nodes_size());
  std::iota(readers.begin(), readers.end(), 0);
  for (int index = 0; index < region.nodes_size(); ++index) {
    for (const int operand : region.nodes(index).operands()) readers[operand] = index;
  }
  for (const int result : region.results()) readers[result] = region.nodes_size();
  return readers;
}

int64_t PeakElements(const Region& region) {
  const std::vector<int> readers = LastReaders(region);
  std::vector<int64_t> released(readers.size() + 1);
  int64_t held = 0, peak = 0;
  for (int index = 0; index < region.nodes_size(); ++index) {
    const int64_t elements = ElementCount(ShapeOf(region.nodes(index)));
    released[readers[index]] += elements;
    peak = std::max(peak, held += elements);
    held -= released[index];
  }
  return peak;
}

}  // namespace zooparity
