#include <algorithm>
#include <map>
#include <regex>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/refusal.h"
#include "core/base/status_macros.h"
#include "models/formats/onnx/operators.h"

// Einsum runs as transpositions, sums and matrix products, from left to right.

namespace zooparity {
namespace {

using Call = const OnnxCall&;

// The names of the axes that an ellipsis stands for, aligned at their end.
constexpr absl::string_view kEllipsis = "76543210";

// A tensor with a letter for each axis.
struct Term {
  Shape LengthsOf(const std::string& some) const {
    Shape lengths;
    for (const char letter : some) lengths.push_back(value.shape[letters.find(letter)]);
    return lengths;
  }

  Value value;
  std::string letters;
};

std::string Within(std::string letters, const std::string& others) {
  std::erase_if(letters, [&](char letter) { return others.find(letter) == std::string::npos; });
  return letters;
}

std::string Without(std::string letters, const std::string& others) {
  std::erase_if(letters, [&](char letter) { return others.find(letter) != std::string::npos; });
  return letters;
}

std::string Spelt(const std::string& letters, size_t hidden) {
  return absl::StrReplaceAll(letters, {{"...", kEllipsis.substr(kEllipsis.size() - hidden)}});
}

// Sums over the axes that `letters` lacks, and puts the others in its order.
absl::StatusOr<Term> Arranged(Lowering& to, Term term, const std::string& letters) {
  std::vector<int64_t> summed, order;
  for (const char letter : Without(term.letters, letters))
    summed.push_back(static_cast<int64_t>(term.letters.find(letter)));
  if (!summed.empty()) {
    ASSIGN_OR_RETURN(term.value,
                     to.Reduce(Lowering::Reduction::kSum, term.value, summed, /*keep_axes=*/false));
  }
  const std::string left = Within(term.letters, letters);
  for (const char letter : letters) order.push_back(static_cast<int64_t>(left.find(letter)));
  ASSIGN_OR_RETURN(const Value value, to.Transpose(term.value, order));
  return Term{value, letters};
}

// Where a letter occurs twice, it takes the diagonal of those two axes.
absl::StatusOr<Term> WithoutRepeats(Lowering& to, Term term) {
  for (size_t second = term.letters.size(); second-- > 0;) {
    const size_t first = term.letters.find(term.letters[second]);
    if (first == second) continue;
    const int64_t length = term.value.shape[first];
    if (term.value.shape[second] != length)
      return Refusal("a tensor of ", Describe(term.value.shape), " has no such diagonal");
    // The second axis goes right behind the first, and the two are then read as one.
    const auto axis = static_cast<int64_t>(first), twin = static_cast<int64_t>(second);
    ASSIGN_OR_RETURN(term.value, to.RotateAxes(term.value, axis + 1, twin, twin + 1));
    Shape shape = term.value.shape;
    shape.erase(shape.begin() + axis);
    shape[axis] *= length;
    ASSIGN_OR_RETURN(term.value, to.Reshape(term.value, shape));
    ASSIGN_OR_RETURN(term.value, to.Slice(term.value, axis, 0, shape[axis], length + 1));
    term.letters.erase(second, 1);
  }
  return term;
}

// As a stack of matrices.
Lowering::Result Stacked(Lowering& to, const Term& term, const std::string& stack,
                         const std::string& rows, const std::string& columns) {
  ASSIGN_OR_RETURN(Term arranged, Arranged(to, term, stack + rows + columns));
  Shape shape = term.LengthsOf(stack);
  shape.insert(shape.end(),
               {ElementCount(term.LengthsOf(rows)), ElementCount(term.LengthsOf(columns))});
  return to.Reshape(arranged.value, shape);
}

// An axis of length 1 is broadcast, so a sum over it is the other term's alone.
absl::StatusOr<Term> WithoutBroadcastAxes(Lowering& to, const Term& term, const Term& other,
                                          const std::string& needed) {
  std::string kept = term.letters;
  for (const char letter : Without(Within(term.letters, other.letters), needed)) {
    if (term.LengthsOf({letter}) == Shape{1} && other.LengthsOf({letter}) != Shape{1})
      std::erase(kept, letter);
  }
  if (kept == term.letters) return term;
  ASSIGN_OR_RETURN(const Value value, to.Reshape(term.value, term.LengthsOf(kept)));
  return Term{value, kept};
}

// `needed` has the letters that a later term or the result has.
absl::StatusOr<Term> Contracted(Lowering& to, const Term& first, const Term& second,
                                const std::string& needed) {
  ASSIGN_OR_RETURN(const Term a, WithoutBroadcastAxes(to, first, second, needed));
  ASSIGN_OR_RETURN(const Term b, WithoutBroadcastAxes(to, second, first, needed));
  const std::string shared = Within(a.letters, b.letters);
  const std::string stack = Within(shared, needed), inner = Without(shared, needed),
                    rows = Within(Without(a.letters, shared), needed),
                    columns = Within(Without(b.letters, shared), needed);
  if (a.LengthsOf(inner) != b.LengthsOf(inner)) {
    return Refusal("cannot sum ", Describe(a.LengthsOf(inner)), " against ",
                   Describe(b.LengthsOf(inner)));
  }
  ASSIGN_OR_RETURN(const Value left, Stacked(to, a, stack, rows, inner));
  ASSIGN_OR_RETURN(const Value right, Stacked(to, b, stack, inner, columns));
  ASSIGN_OR_RETURN(Value product, inner.empty()
                                      ? to.Combine(Lowering::Arithmetic::kMultiply, left, right)
                                      : to.MatrixProduct(left, right));
  Shape shape(product.shape.begin(), product.shape.end() - 2);
  for (const Shape& part : {a.LengthsOf(rows), b.LengthsOf(columns)})
    shape.insert(shape.end(), part.begin(), part.end());
  ASSIGN_OR_RETURN(product, to.Reshape(product, shape));
  return Term{product, stack + rows + columns};
}

// Without an arrow: the ellipsis, and then each letter that occurs once, in the order of ASCII.
std::string ImplicitResult(const std::string& operands) {
  std::map<char, int> counts;
  for (const char letter : Without(operands, ",.")) ++counts[letter];
  std::string letters = "...";
  for (const auto& [letter, count] : counts) letters.append(count == 1 ? 1 : 0, letter);
  return letters;
}

// Before and after the arrow.
std::vector<std::string> SidesOf(const OnnxAttributes& attributes) {
  return absl::StrSplit(Without(attributes.Text("equation", ""), " "), "->");
}

std::string ObjectionTo(const OnnxAttributes& attributes) {
  constexpr size_t kLongest = 16;
  static const std::regex* const form = new std::regex(R"([a-zA-Z]*(\.\.\.)?[a-zA-Z]*)");
  const std::vector<std::string> sides = SidesOf(attributes);
  std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  if (sides.size() > 2 || std::ssize(terms) != attributes.node().input_size())
    return "with a malformed equation";
  terms.insert(terms.end(), sides.begin() + 1, sides.end());
  for (const std::string& term : terms) {
    if (term.size() > kLongest || !std::regex_match(term, *form))
      return "with a malformed equation";
  }
  return "";
}

Lowering::Result Einsum(Call call) {
  const std::vector<std::string> sides = SidesOf(call);
  std::vector<Term> terms;
  size_t most_hidden = 0;
  for (const absl::string_view written : absl::StrSplit(sides[0], ',')) {
    const std::optional<Value> value = call.Optional(terms.size());
    if (!value) return Refusal("lacks its input ", terms.size());
    const size_t rank = value->shape.size(), named = Without(std::string(written), ".").size();
    const size_t hidden = rank - std::min(rank, named);
    terms.push_back({*value, Spelt(std::string(written), hidden)});
    if (terms.back().letters.size() != rank)
      return Refusal(Quoted(std::string(written)), " does not fit ", Describe(value->shape));
    ASSIGN_OR_RETURN(terms.back(), WithoutRepeats(call.to, terms.back()));
    most_hidden = std::max(most_hidden, hidden);
  }
  const std::string result =
      Spelt(sides.size() > 1 ? sides[1] : ImplicitResult(sides[0]), most_hidden);
  // By term, the letters of the result and of the terms after it.
  std::vector<std::string> needed(terms.size(), result);
  for (size_t i = terms.size() - 1; i > 0; --i)
    needed[i - 1] = needed[i] + Without(terms[i].letters, needed[i]);
  Term product = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    ASSIGN_OR_RETURN(product, Contracted(call.to, product, terms[i], needed[i]));
  }
  if (Within(product.letters, result).size() != result.size())
    return Refusal("its result has an axis twice, or one that no input has");
  ASSIGN_OR_RETURN(product, Arranged(call.to, product, result));
  return product.value;
}

}  // namespace

void AddOnnxEinsum(OnnxOperators& operators) {
  operators["Einsum"] = {Einsum, 1, OnnxOperator::kAll, ObjectionTo};
}

}  // namespace zooparity
