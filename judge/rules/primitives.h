#ifndef ZOOPARITY_JUDGE_RULES_PRIMITIVES_H_
#define ZOOPARITY_JUDGE_RULES_PRIMITIVES_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "judge/bounds/evidence.h"
#include "judge/bounds/sum_shapes.h"
#include "judge/rules/kernel.h"
#include "judge/rules/windows.h"

// A rule says what an operation should have computed from its recorded inputs, and how far rounding
// may move each element from that. It is a function template over an executor `e`, which provides
// the primitives below. An executor may only plan the work, and run the plan in every step. So a
// rule branches on shapes and attributes, and reads values and arrays only inside kernels.
//
// All arithmetic is in fp64, whatever the operands are stored in. Arrays live as long as the
// expectations. E::Operand is a recorded tensor, with shape(), size(), type() and has_one_row().
//
// Arrays
// - ForEach(count, kernel), Scratch(bytes): see Map.
// - ForEachIn(rows, columns, kernel): calls kernel(row, column).
// - OccurrencesIn(indices, rows): the Occurrences of each of so many rows among the indices.
// - Constant(vector): a copy that kernels can read.
// - Elements(operand): for kernels. It has [row-major index] and At(sample, channel, pixel).
//
// Operands
// - Array(values, shape): a row-major array of doubles, for Elementwise and Terms.
// - ByChannel(vector): a vector as one row of channels.
// - AsRows(batch, transposed): the only matrix of a batch, with its columns as channels.
// - Stored(type, terms): keeps the terms of sums by channel. `type` must hold them exactly.
// - StoredIndices(shape, field): keeps a field of whole numbers, for OverWindows.
//
// Maps. A field gives a BoundedValue for each element, and terms give a double. Both are evaluated
// on demand. Operands after the first are repeated along their axes of length 1.
// - Elementwise(f, operands...): the field f(elements...).
// - SideBySide(operands, first, f): the field f(element) of the operands' joined channels, from
//   channel `first` on.
// - OverWindows(windowing, direction, start, step, finish, operands...): folds
//   step(pair, link, elements...) over each pixel's links. The field is finish(pair, pixel).
// - Interpreted(operands, depth, code): the field that code(stack) leaves on a stack of at most
//   `depth` values. A stack has Push(value), Load(i), Fold(i, f), Unary(f), Binary(f), Ternary(f).
// - Terms(kept, operand), Terms(kept, f, operands...) and
//   InterpretedTerms(kept, operands, depth, code): the terms of one sum for each element of the
//   shape `kept`, along the axes where that has length 1.
//
// Reductions
// - ReduceRows(Part{}, rows, columns, term, finish): joins the Parts term(row, column) of each row
//   in any order, and calls finish(row, their join).
// - Survey(terms): an E::Surveyed, which is a SurveyWith<E::Samples>.
// - CountRuns(terms, tolerances): for each sum, the number of terms that are not zero and are that
//   close to the term two places before.
// - Sample(count, terms, f): E::Samples of f(sum, position), at the SamplePositions.
// - LargestIn(samples), PairsIn(samples, tolerances): a magnitude, or EqualPairs, for each sum.
// - Planes(operand): a Plane for each sample and channel.
// - Shared(what, operands, kept, rounding, compute): compute(), or another operation's equal sums.
//
// Matrix products. An E::Bands gives a BandSum for (row, band). The rows of filters go by tap, and
// then by the channel on their other axis.
// - Products(a, b, transpose_a, transpose_b): for kernels. From the Coordinates of an element of a
//   batch of products, it gives the sum of its terms and the sum of their squares.
// - TermsOfImage(source, filters, windowing, direction): the same for a pass of a convolution.
// - TermsOfFilters(x, dy, filters, windowing): the FilterTerms of each element of a gradient of the
//   shape `filters`, in row-major order.
// - Multiply(left, is_left_transposed, right, product, adds): of two batches of Matrices. It may
//   add to the array `product`. A rule multiplies about E::kElementsAtOnce elements at a time.
// - SumBands(image, weights), SumFilters(filters, axis, weights): E::Bands.
// - Convolve(image, filters, windowing, direction): the E::Bands of a pass with summed filters.
// - Correlate(x, dy, windowing): a BandGradient for each row of filters, and then for each band.
//
// Expectations
// - Expect(output, limits, field), and ExpectAt(output, limits, f) with f(coordinates).
// - ExpectBands(banding, own, f): the first output's bands are `own`, and should be f(row, band).
// - ExpectFilters(expected, dy, are_independent): the first output is a gradient of filters, and
//   should be as that row-major array. `dy` has a ChannelSurvey for each filter.
// - AllowHeadroom(count, f): raises the last expectation's headroom to each f(i).

namespace zooparity::audit {

template <typename E>
using EvidenceFor = EvidenceOn<typename E::Operand>;

// What one pass over the terms of long sums shows.
template <typename Samples>
struct SurveyWith {
  // The number of sums, and the number of terms in each.
  int64_t count, terms;
  const ChannelSurvey* sums;
  Samples samples;
};

// The sums that several operations of one normalisation have in common.
enum class SumOf { kElements, kSquaredDeviations, kCenteredProducts };

// An array that kernels have yet to fill.
template <typename Value, typename E>
Value* Allocate(E& e, int64_t count) {
  return static_cast<Value*>(e.Scratch(count * sizeof(Value)));
}

// The array of value_at(i).
template <typename Value, typename E, typename ValueAt>
const Value* Map(E& e, int64_t count, ValueAt value_at) {
  auto* const values = Allocate<Value>(e, count);
  e.ForEach(count, [=] ZOOPARITY_KERNEL(int64_t i) { values[i] = value_at(i); });
  return values;
}

// All that the judge knows about one opcode.
template <typename E>
struct Rule {
  using Function = void (*)(E&, const EvidenceFor<E>&);

  // Entries use these, because nvcc drops the designators of an initialiser in a template.
  Rule& WithScreen(Function function) {
    screen = function;
    return *this;
  }
  Rule& TakingInfinities() {
    takes_infinities = true;
    return *this;
  }
  Rule& WithNarrowIntermediates() {
    knows_narrow_unit = true;
    return *this;
  }
  Rule& WithPartialSums(bool (*when)(const Operation&),
                        Expectation (*narrow)(const Evidence&, double) = nullptr) {
    has_partial_sums = when;
    with_narrow_sums = narrow;
    return *this;
  }
  Rule& WithTerms(std::vector<double> (*function)(const Evidence&, int64_t)) {
    terms_of = function;
    return *this;
  }

  // Expects each output, causes before their consequences. Null if there is no audit.
  Function expect;
  // A cheaper test that healthy results nearly always pass. It can pass a result but never fail
  // one. Where it does not apply, it expects nothing.
  Function screen = nullptr;
  // Frameworks mask with infinities, and the rule says what becomes of one.
  bool takes_infinities = false;
  // Its bounds allow for Rounding::narrow_unit.
  bool knows_narrow_unit = false;
  // Whether a kernel has partial sums, which it might round early to a narrow format.
  bool (*has_partial_sums)(const Operation&) = nullptr;
  // Set if only few elements have partial sums. It gives the expectation for a kernel that rounds
  // each of those by `unit`.
  Expectation (*with_narrow_sums)(const Evidence&, double unit) = nullptr;
  // Set for a sum of products. It lists the terms of one element of the first output.
  std::vector<double> (*terms_of)(const Evidence&, int64_t index) = nullptr;
};

template <typename E>
using Rules = std::map<Opcode, Rule<E>>;

inline bool Always(const Operation& /*operation*/) { return true; }

// The entry for a rule that is written as plain loops over whole tensors. On any executor but the
// host it expects nothing, which leaves the operation to the host.
template <typename E, Expectations (*kRule)(const Evidence&)>
void OnHost([[maybe_unused]] E& e, [[maybe_unused]] const EvidenceFor<E>& evidence) {
  if constexpr (E::kIsHost) {
    for (auto& expected : kRule(evidence)) e.Expect(std::move(expected));
  }
}

}  // namespace zooparity::audit

#endif  // ZOOPARITY_JUDGE_RULES_PRIMITIVES_H_
